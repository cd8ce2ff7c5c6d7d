"""The ways in which files and folders give domains and splits."""
