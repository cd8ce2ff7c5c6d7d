"""The records of the runs behind docs/results.md and docs/performance.md."""
