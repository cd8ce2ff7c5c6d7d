"""What lies on top of the encoders: heads, architectures and tasks."""
