"""The distributions of a TOML file. They are checked when read, and built only when needed."""

import math
from collections.abc import Callable
from typing import Any

from botorch_rbi.cli.files.section import Section, is_a, suggestion
from botorch_rbi.cli.files.tables import read_numbers
from botorch_rbi.problem.moments import gumbel_location_and_scale, lognormal_median_and_shape

# Builds the distribution, which takes importing scipy.stats.
Law = Callable[[], Any]

_SCIPY = "scipy.stats."


def _lognormal(mean: float, sd: float) -> tuple[str, dict[str, float]]:
    median, shape = lognormal_median_and_shape(mean, sd, math.log1p)
    return "lognorm", {"s": shape, "scale": median}


def _gumbel(mean: float, sd: float) -> tuple[str, dict[str, float]]:
    location, scale = gumbel_location_and_scale(mean, sd)
    return "gumbel_r", {"loc": location, "scale": scale}


def _span(lower: float, upper: float) -> dict[str, float]:
    return {"loc": lower, "scale": upper - lower}


# For each name: its keys, those that must be positive, and scipy's name and arguments.
_FAMILIES: dict[str, tuple[str, str, Callable[..., tuple[str, dict[str, float]]]]] = {
    "normal": ("mean sd", "sd", lambda mean, sd: ("norm", {"loc": mean, "scale": sd})),
    "lognormal": ("mean sd", "mean sd", _lognormal),
    "gumbel": ("mean sd", "sd", _gumbel),
    "weibull": ("shape scale", "shape scale", lambda c, s: ("weibull_min", {"c": c, "scale": s})),
    "uniform": ("lower upper", "", lambda low, up: ("uniform", _span(low, up))),
    "triangular": (
        "lower mode upper",
        "",
        lambda low, mode, up: ("triang", {"c": (mode - low) / (up - low), **_span(low, up)}),
    ),
    "beta": (
        "a b lower upper",
        "a b",
        lambda a, b, low, up: ("beta", {"a": a, "b": b, **_span(low, up)}),
    ),
}


def read_marginal(section: Section) -> Law:
    """The distribution of one input."""
    family = section.get("distribution", str)
    if family.startswith(_SCIPY):
        arguments = {key: section.get(key, float) for key in section if key != "distribution"}
        return _from_scipy(section, family.removeprefix(_SCIPY), arguments)
    if family.lower() not in _FAMILIES:
        hint = suggestion(family, [*_FAMILIES, f"{_SCIPY}NAME"])
        raise section.error("distribution", f"is {family!r}, which is not known; {hint}")
    keys, positive, translate = _FAMILIES[family.lower()]
    section.allow("distribution", *keys.split())
    values = {key: section.get(key, float) for key in keys.split()}
    for key in positive.split():
        section.between(key, float, 0)
    if "upper" in values:
        section.between("upper", float, values["lower"])
    if "mode" in values and not values["lower"] <= values["mode"] <= values["upper"]:
        raise section.error("mode", "must lie between `lower` and `upper`")
    return _from_scipy(section, *translate(*values.values()))


def read_joint(section: Section, names: tuple[str, ...]) -> Law:
    """The joint law of the inputs `names`, or their table of samples."""
    if "samples" in section:
        section.allow("names", "samples")
        path = section.path.parent / section.get("samples", str)

        def read_samples() -> list[list[float]]:
            try:
                return read_numbers(path, names)
            except ValueError as error:
                raise section.error("samples", f"cannot be used: {error}") from None

        return read_samples

    family = section.get("distribution", str)
    if family.startswith(_SCIPY):
        arguments = {k: v for k, v in section.values.items() if k not in ("names", "distribution")}
        return _from_scipy(section, family.removeprefix(_SCIPY), arguments)
    if family.lower() != "normal":
        raise section.error("distribution", f'of several inputs must be "normal" or "{_SCIPY}NAME"')
    section.allow("names", "distribution", "mean", "covariance")
    mean = section.list_of("mean", float, len(names))
    matrix = section.list_of("covariance", list, len(names))
    square = all(len(row) == len(names) and all(is_a(x, float) for x in row) for row in matrix)
    if not square or matrix != [list(column) for column in zip(*matrix, strict=True)]:
        raise section.error("covariance", f"must be a symmetric matrix of {len(names)} rows")

    def build_normal() -> Any:
        import torch

        # Unlike scipy's, torch's law takes variances that differ by many orders of magnitude.
        try:
            return torch.distributions.MultivariateNormal(
                torch.tensor(mean, dtype=torch.double), torch.tensor(matrix, dtype=torch.double)
            )
        except ValueError:
            raise section.error("covariance", "must be positive definite") from None

    return build_normal


def _from_scipy(section: Section, name: str, arguments: dict[str, Any]) -> Law:
    def build() -> Any:
        from scipy import stats

        family = getattr(stats, name, None)
        if not hasattr(family, "rvs"):
            raise section.error("distribution", f"names {name!r}, not a distribution of scipy")
        try:
            law = family(**arguments)  # type: ignore[misc]
            law.rvs(random_state=0)
        except (TypeError, ValueError) as error:
            cause = str(error).removeprefix("_parse_args() ")
            raise section.error(None, f"does not suit {_SCIPY}{name}: {cause}") from None
        return law

    return build
