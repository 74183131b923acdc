"""Results that are no values of the response, such as a solver's -1e30 for "did not converge".

A result is suspect if it lies many times farther from the limits than the rest. It is wild if the
evidence prefers a process for the rest, and chance for it, to one process for all. A response that
spans decades keeps its extremes, since a warp explains them. Every fit judges anew, so a real peak
returns once its flanks have been seen.
"""

import math
from functools import lru_cache

import torch
from torch import Tensor

from botorch_rbi.problem.problem import Problem
from botorch_rbi.surrogate.data import Data
from botorch_rbi.surrogate.gaps import gaps
from botorch_rbi.surrogate.search import search

# A priori one result in 3,000 is wild, with either sign and any size over thirty decades.
_LOG_PRIOR = math.log(1 / 3000 / (2 * 30 * math.log(10)))
# A pole can throw a real result this far. A narrower gap counts only before a round number, as a
# solver's codes are.
_WIDE_GAP, _ROUND_DIGITS = 25.0, 5
# Across a gap of this ratio, no process in double precision could resolve the rest.
_HOPELESS = 1e12
_MOST_GAPS, _MOST_SUSPECTS, _MOST_OTHERS = 3, 40, 80
# A verdict stands until there is a new suspect, or this many times the results.
_GROWTH = 1.25

Table = tuple[tuple[float, ...], ...]


@torch.no_grad()
def wild_results(X: Tensor, Y: Tensor, problem: Problem) -> Tensor:
    """Which of the `n x outputs` values at `n x d` points are wild."""
    unit = problem.box.to_unit(X).cpu()
    columns = zip(Y.cpu().T, problem.limits.T, strict=True)
    wild = [_wild(unit, y, limits[limits.isfinite()]) for y, limits in columns]
    return torch.stack(wild, dim=-1).to(Y.device)


def _wild(unit: Tensor, y: Tensor, limits: Tensor) -> Tensor:
    distance = (y[:, None] - limits).abs().amin(-1)
    found = gaps(distance.tolist(), fewest=unit.shape[1] + 2)
    bound = min((inner for inner, outer in found if outer > _HOPELESS * inner), default=math.inf)
    edges = [
        inner
        for inner, outer in found
        if inner < bound and (outer > _WIDE_GAP * inner or _is_round(y[distance == outer][0]))
    ][-_MOST_GAPS:]
    if not edges:
        return distance > bound
    suspects = ((distance > edges[0]) & (distance <= bound)).nonzero()[:, 0]
    known = max(int(suspects[-1]) + 1, int(_GROWTH ** int(math.log(len(y), _GROWTH))))
    others = (distance <= edges[0]).nonzero()[:, 0]
    others = others[: max(int((others < known).sum()), unit.shape[1] + 2)]
    rows = torch.cat([others[-_MOST_OTHERS:], suspects[-_MOST_SUSPECTS:]])
    table = torch.column_stack([unit, y, distance])[rows]

    def log_evidence(edge: float) -> float:
        beyond = table[:, -1] > edge
        kept = tuple(map(tuple, table[~beyond, :-1].tolist()))
        chance = float((_LOG_PRIOR - table[beyond, -1].log()).sum())
        return _log_evidence(kept, tuple(limits.tolist())) + chance

    return distance > max([bound, *edges], key=log_evidence)


def _is_round(value: Tensor) -> bool:
    return float(f"{value:.{_ROUND_DIGITS}g}") == float(value)


@lru_cache(maxsize=128)
def _log_evidence(rows: Table, limits: tuple[float, ...]) -> float:
    """That of the best process for rows of unit-cube inputs and a value."""
    table = torch.tensor(rows, dtype=torch.double)
    data = Data.of(table[:, :-1], table[:, -1], torch.full_like(table[:, -1], math.nan), limits)
    evidence = search(data.subset(len(rows)), {})[1]
    return evidence - len(rows) * math.log(2 * math.pi) / 2
