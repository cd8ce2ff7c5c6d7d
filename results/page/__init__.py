"""Builds the tables and figures of docs/results.md and reruns.md from the records in results/."""
