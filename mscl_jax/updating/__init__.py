"""From a model of any kind and some new rows to a better model, or else the same answers."""
