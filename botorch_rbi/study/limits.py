"""The sizes that a study serves. Past them, input is refused before any work is done."""

# An exact Gaussian process takes time in the cube of the number of points.
MAX_POINTS = 2_000
MAX_INPUTS = 50
MAX_WORKERS = 256
