"""The records of the runs behind docs/results.md, reruns.md and performance.md."""
