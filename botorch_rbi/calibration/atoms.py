"""Values that an output takes with a probability of their own: run-outs, counts, pass or fail."""

from typing import NamedTuple

import torch
from torch import Tensor

CONTINUOUS, MISSING = -1, -2


class Pattern(NamedTuple):
    """Rows that have the same atoms.

    Attributes:
        codes: For each output the index of its atom, or `CONTINUOUS`, or `MISSING`.
        columns: The outputs that are continuous.
        gaps: For each set of those that was measured, its indices among them, and a `... x R` mask
            of the rows that have it.
    """

    codes: tuple[int, ...]
    columns: list[int]
    gaps: list[tuple[Tensor, Tensor]]


class Atoms:
    """Those values of `b x G x m x M` simulations that recur at several parameter sets.

    Attributes:
        values: The atoms of each output, by its index.
        steps: For each output with too many atoms to count them, their spacing. Else zero.
    """

    def __init__(self, simulated: Tensor) -> None:
        self.values: dict[int, Tensor] = {}
        self.steps = simulated.new_zeros(simulated.shape[-2])
        # With more cells than this, those in the tails would be empty by chance.
        affordable = 0.55 * simulated.shape[-1] ** 0.5
        found = [_recurring(column) for column in simulated.unbind(-2)]
        for j, (atoms, step, cells) in sorted(enumerate(found), key=lambda item: item[1][2]):
            if len(atoms) and (cells <= affordable or not step):
                self.values[j], affordable = atoms, affordable / cells
            else:
                self.steps[j] = step

    def codes(self, table: Tensor, column: int) -> Tensor:
        """The `... x R` codes of one output of `... x m x R` values."""
        atoms, values = self.values[column], table[..., column, :].contiguous()
        nearest = torch.bucketize(values, (atoms[1:] + atoms[:-1]) / 2)
        # A table may have been written in single precision.
        codes = nearest.where(values.isclose(atoms[nearest], rtol=2e-7, atol=0), CONTINUOUS)
        return codes.where(~values.isnan(), MISSING)

    def hold(self, table: Tensor) -> Tensor:
        """Whether each of `... x m x R` values is an atom."""
        held = torch.zeros_like(table, dtype=torch.bool)
        for column in self.values:
            held[..., column, :] = self.codes(table, column) >= 0
        return held

    def patterns(self, table: Tensor) -> list[Pattern]:
        """The patterns among `... x m x R` values. Rows that are NaN throughout have none."""
        codes = torch.full_like(table, CONTINUOUS, dtype=torch.long)
        for column in self.values:
            codes[..., column, :] = self.codes(table, column)
        keys, measured = torch.cat([codes, table.isnan().long()], dim=-2).mT, table.shape[-2]
        plain = not self.values and not table.isnan().any()
        distinct = keys.flatten(0, -2)[:1] if plain else keys.flatten(0, -2).unique(dim=0)
        patterns: dict[tuple[int, ...], Pattern] = {}
        for key in distinct[~distinct[:, measured:].all(-1)]:
            own = tuple(key[:measured].tolist())
            columns = [j for j, code in enumerate(own) if code == CONTINUOUS]
            present = (key[measured:][columns] == 0).nonzero()[:, 0]
            pattern = patterns.setdefault(own, Pattern(own, columns, []))
            pattern.gaps.append((present, (keys == key).all(-1)))
        return list(patterns.values())


def _recurring(samples: Tensor) -> tuple[Tensor, float, float]:
    """The atoms of `b x G x M` values, the step of their lattice, and its effective cells."""
    ordered = samples.sort().values
    repeated = [own[:, 1:][own.diff() == 0].unique() for own in ordered]
    values, counts = torch.cat(repeated).unique(return_counts=True)
    atoms = values[counts > 1]
    # Single precision makes a few ties by chance.
    pooled = ordered.flatten().sort().values
    copies = torch.searchsorted(pooled, atoms, right=True) - torch.searchsorted(pooled, atoms)
    heavy = atoms[copies >= max(8, len(pooled) / 2000)]
    if len(atoms) < 2:
        return heavy, 0.0, 1.0
    step = float(atoms.diff().min())
    places = (samples - atoms[0]) / step
    on_lattice = (places - places.round()).abs() < 1e-6
    if on_lattice.double().mean() < 0.85:
        return heavy, 0.0, 1.0
    # One over the chance that two rows are equal, at the condition where that is least.
    ties = torch.searchsorted(ordered, ordered, right=True) - torch.searchsorted(ordered, ordered)
    cells = samples.shape[-1] / float(ties.double().mean((0, 2)).min())
    return samples[on_lattice].unique(), step, cells
