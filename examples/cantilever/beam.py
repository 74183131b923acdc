"""A stand-in for a solver: reads an input deck, and prints its results as JSON."""

import json
import math
import sys
from configparser import ConfigParser

LENGTH = 100

deck = ConfigParser()
deck.read(sys.argv[1])
w, t = deck.getfloat("section", "width"), deck.getfloat("section", "thickness")
H, V = deck.getfloat("loads", "horizontal"), deck.getfloat("loads", "vertical")
strength, modulus = deck.getfloat("material", "yield_stress"), deck.getfloat("material", "modulus")

print(f"Solving a beam of {w:.3f} by {t:.3f}")
stress = 6 * LENGTH * (V / (w * t**2) + H / (w**2 * t))
deflection = 4 * LENGTH**3 / (modulus * w * t) * math.hypot(V / t**2, H / w**2)
print(json.dumps({"margin": strength - stress, "deflection": deflection, "area": w * t}))
