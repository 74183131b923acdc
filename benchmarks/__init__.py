"""Timing and accuracy scripts for maintainers. Run them from a clone; they are not installed."""
