"""The default surrogate: a Gaussian process whose kernel and output warp the data choose."""
