"""Builds the tables and figures of docs/results.md and claims.md from the records in results/."""
