"""The files that users hand to the command line: a TOML description, and CSV tables."""
