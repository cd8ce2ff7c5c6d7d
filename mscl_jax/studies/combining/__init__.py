"""One model from several."""
