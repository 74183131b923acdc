"""Benchmarks of calibration. See `python -m botorch_rbi.benchmarks.calibration --help`."""
