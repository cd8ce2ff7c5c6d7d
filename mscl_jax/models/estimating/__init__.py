"""How good a model is on a file that has few labels or none, and which rows to label."""
