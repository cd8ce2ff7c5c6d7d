"""Many runs: making them, combining their models and reporting on them."""
