"""Benchmarks of calibration. See `python -m benchmarks.calibration --help`."""
