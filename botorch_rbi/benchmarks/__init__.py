"""Test problems and the benchmarks behind the figures in the documentation."""
