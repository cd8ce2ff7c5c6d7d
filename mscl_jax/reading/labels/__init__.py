"""What a cell of labels means, and the checks on it."""
