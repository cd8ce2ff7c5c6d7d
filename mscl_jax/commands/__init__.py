"""The command line. Nothing outside this package parses a flag or prints."""
