"""Stands in for a solver: the sag in mm of a round cantilever, 500 mm long and 20 mm thick."""

import math
import sys

modulus, softening, load, temperature = map(float, sys.argv[1:])
stiffness = 1000 * modulus * (1 - softening * (temperature - 20)) * math.pi * 20**4 / 64
print("sag =", load * 500**3 / (3 * stiffness))
