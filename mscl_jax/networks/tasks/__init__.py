"""What a label is: its coding, its loss, its probabilities, the decision and the scores."""
