"""What predicts: each kind of model, its stored form, its calibration and its scores."""
