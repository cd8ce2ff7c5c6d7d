"""A whole run: its folder, its identity and its records."""
