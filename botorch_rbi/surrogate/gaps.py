"""Results that stand far apart from all others. This needs no model, and imports no torch."""

from collections.abc import Sequence
from itertools import pairwise

_GAP = 5.0


def gaps(distances: Sequence[float], fewest: int) -> list[tuple[float, float]]:
    """The ends of each wide gap between distances, the innermost gap first.

    Inside a gap lie at least `fewest` different distances, and at least a quarter of all.
    """
    ordered = sorted(distances)
    different = sorted(set(ordered))
    if len(different) <= fewest:
        return []
    least = max(different[fewest - 1], ordered[len(ordered) // 4])
    pairs = pairwise(different)
    return [(inner, outer) for inner, outer in pairs if inner >= least and outer > _GAP * inner]
