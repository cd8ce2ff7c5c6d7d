"""What a machine can do: before a run, and in a check of its own."""
