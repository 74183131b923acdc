"""Checked arrays, chunks, seeded sampling, and the samplers and searches that all parts share."""
