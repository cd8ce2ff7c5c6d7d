"""From a config and some rows to a model."""
