"""Tables and figures of a folder of runs."""
