"""What a trained model makes of its domains."""
