"""Many runs: planning them, running them, and reading what they left."""
