"""Builds the tables and figures of docs/results.md from the records in results/."""
