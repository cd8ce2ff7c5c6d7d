"""Proves a machine with no network, data or model: what is right on it, and how fast."""
