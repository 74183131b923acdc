"""The text that describes a posterior's samples."""

import math

import torch
from torch import Tensor

from botorch_rbi.calibration.priors import Priors
from botorch_rbi.problem.distributions import Marginal


def parameter_table(samples: Tensor, priors: Priors) -> list[str]:
    """The lines of a table, which marks parameters left at their prior or piled on a bound."""
    width = max(len(str(name)) for name in ["parameter", *priors.names])
    header = "".join(f"{title:>12}" for title in ("mean", "sd", "5%", "95%"))
    lines = [f"{'parameter':<{width}}{header}"]
    ends = samples.quantile(samples.new_tensor([0.05, 0.95]), dim=0)
    figures = torch.stack([samples.mean(0), samples.std(0), *ends], dim=-1)
    for marginal, row, values in zip(priors.marginals, figures.tolist(), samples.T, strict=True):
        cells = "".join(f"{figure:>12.5g}" for figure in row)
        lines.append(f"{marginal.name!s:<{width}}{cells}  {_remark(marginal, values)}".rstrip())
    return lines


def row_list(positions: tuple[int, ...], observed: Tensor, most: int = 8) -> str:
    """Some rows by their position and their values."""
    values = (", ".join(f"{value:.5g}" for value in observed[i].tolist()) for i in positions)
    rows = [f"row {i} ({own})" for i, own in zip(positions[:most], values, strict=False)]
    return ", ".join(rows) + f" and {len(positions) - most} more" * (len(positions) > most)


def _remark(prior: Marginal, values: Tensor) -> str:
    ordered = values.sort().values
    own_cdf = torch.searchsorted(ordered, ordered, right=True) / len(ordered)
    if (prior.cdf(ordered) - own_cdf).abs().max() < 0.15:
        return "left at its prior"
    for side, bound in zip(("lower", "upper"), prior.support, strict=True):
        # A flat density puts 10% of the samples this near, a half-normal one 16%.
        gaps = (values - bound).abs()
        if math.isfinite(bound) and (gaps <= gaps.quantile(0.95) / 10).double().mean() > 0.14:
            return f"piled on its {side} bound"
    return ""
