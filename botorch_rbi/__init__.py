"""Reliability-based inversion and calibration of expensive simulators, for BoTorch."""

import lazy_loader

# The exports stand in __init__.pyi. They load on first use, so that the command line can answer
# without importing torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
