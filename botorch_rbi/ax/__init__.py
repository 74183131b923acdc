"""The criteria inside Ax. Importing this package registers their input constructors."""

from botorch_rbi.ax.client import make_client
from botorch_rbi.ax.constructors import CRITERIA, register

__all__ = ["make_client"]

for _criterion in CRITERIA:
    register(_criterion)
