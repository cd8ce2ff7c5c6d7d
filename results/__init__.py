"""The records of the runs behind docs/results.md, claims.md and performance.md."""
