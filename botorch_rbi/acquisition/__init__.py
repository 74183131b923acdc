"""Acquisition functions for reliability-based inversion, and their baselines."""
