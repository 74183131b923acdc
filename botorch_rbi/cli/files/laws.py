"""The distributions of a TOML file. They are checked when read, and built only when needed.

Each family is a function, whose parameters are the keys of its table.
"""

import inspect
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PlainValidator, ValidationInfo, validate_call

from botorch_rbi.cli.files.section import (
    Mistake,
    Positive,
    Text,
    check_keys,
    check_order,
    suggestion,
)
from botorch_rbi.cli.files.tables import read_numbers
from botorch_rbi.problem.moments import gumbel_location_and_scale, lognormal_median_and_shape

_SCIPY = "scipy.stats."
_PERCENT = re.compile(r"\s*([+-]?(\d+\.?\d*|\.\d+))\s*%\s*")
Names = Annotated[list[Text], Field(min_length=1)]
Range = tuple[float, float]


@dataclass
class Law:
    """The law of one or more inputs.

    Attributes:
        build: Gives what `Problem` takes, which imports scipy or torch.
        ranges: Gives roughly where each input lies, if that is known without either.
        names: Those of the inputs of a joint law.
        is_relative: Whether it is a scatter in proportion to the nominal value.
    """

    build: Callable[[], Any]
    ranges: Callable[[], list[Range]] = list
    names: Sequence[str] = ()
    is_relative: bool = False


def _scalar(family: str, low: float, high: float, **arguments: float) -> Law:
    return Law(partial(_from_scipy, family, **arguments), lambda: [(low, high)])


def _normal(mean: float, sd: Positive) -> Law:
    return _scalar("norm", mean - 3 * sd, mean + 3 * sd, loc=mean, scale=sd)


def _lognormal(mean: Positive, sd: Positive) -> Law:
    median, shape = lognormal_median_and_shape(mean, sd, math.log1p)
    factor = math.exp(3 * shape)
    return _scalar("lognorm", median / factor, median * factor, s=shape, scale=median)


def _gumbel(mean: float, sd: Positive) -> Law:
    location, scale = gumbel_location_and_scale(mean, sd)
    return _scalar("gumbel_r", mean - 3 * sd, mean + 3 * sd, loc=location, scale=scale)


def _weibull(shape: Positive, scale: Positive) -> Law:
    return _scalar("weibull_min", 0.0, scale * 7 ** (1 / max(shape, 0.1)), c=shape, scale=scale)


def _uniform(lower: float, upper: float) -> Law:
    return _bounded("uniform", lower, upper)


def _triangular(lower: float, mode: float, upper: float) -> Law:
    check_order(lower, upper)
    if not lower <= mode <= upper:
        raise Mistake("mode", "must lie between `lower` and `upper`")
    return _bounded("triang", lower, upper, c=(mode - lower) / (upper - lower))


def _beta(a: Positive, b: Positive, lower: float, upper: float) -> Law:
    return _bounded("beta", lower, upper, a=a, b=b)


def _bounded(family: str, lower: float, upper: float, **shape: float) -> Law:
    check_order(lower, upper)
    return _scalar(family, lower, upper, loc=lower, scale=upper - lower, **shape)


def _scipy(distribution: str, names: Names | None = None, **arguments: Any) -> Law:
    family = distribution.removeprefix(_SCIPY)
    return Law(partial(_from_scipy, family, **arguments), names=names or ())


def _joint_normal(names: Names, mean: list[float], covariance: list[list[float]]) -> Law:
    if len(mean) != (size := len(names)):
        raise Mistake("mean", f"needs {size} numbers, one for each of `names`")
    if len(covariance) != size or covariance != [*map(list, zip(*covariance, strict=False))]:
        raise Mistake("covariance", f"must be a symmetric matrix of {size} rows")

    def build() -> Any:
        import torch

        # Unlike scipy's, torch's law takes variances that differ by many orders of magnitude.
        tensor = partial(torch.tensor, dtype=torch.double)
        try:
            return torch.distributions.MultivariateNormal(tensor(mean), tensor(covariance))
        except ValueError:
            raise Mistake("covariance", "must be positive definite") from None

    reaches = [3 * abs(row[i]) ** 0.5 for i, row in enumerate(covariance)]
    return Law(build, lambda: [(m - r, m + r) for m, r in zip(mean, reaches, strict=True)], names)


def _samples(folder: Path, /, names: Names, samples: Text) -> Law:
    def read() -> list[list[float]]:
        try:
            return read_numbers(folder / samples, names)
        except ValueError as error:
            raise Mistake("samples", f"cannot be used: {error}") from None

    return Law(read, lambda: [(min(c), max(c)) for c in zip(*read(), strict=True)], names)


def _calibration(folder: Path, /, names: Names, calibration: Text) -> Law:
    def load() -> Any:
        from botorch_rbi.calibration import Posterior

        try:
            return Posterior.load(folder / calibration)
        except (ValueError, OSError) as error:
            raise Mistake("calibration", f"cannot be used: {error}") from None

    return Law(load, names=names)


_FAMILIES: dict[str, Callable[..., Law]] = {
    family.__name__.lstrip("_"): family
    for family in (_normal, _lognormal, _gumbel, _weibull, _uniform, _triangular, _beta)
}


def read_law(table: Any, **defaults: float) -> Law:
    """The law of a table with a `distribution`."""
    if not isinstance(table, dict):
        raise ValueError(f"must be a table with a `distribution`, not {table!r}")
    if "distribution" not in table:
        raise Mistake("distribution", "is missing")
    if (name := str(table["distribution"])).startswith(_SCIPY):
        return _called(_scipy, table)
    if (family := _FAMILIES.get(name.lower())) is None:
        hint = suggestion(name, [*_FAMILIES, f"{_SCIPY}NAME"])
        raise Mistake("distribution", f"is {name!r}, which is not known; {hint}")
    if "names" in table and family is not _normal:
        raise Mistake("distribution", f'of several inputs must be "normal" or "{_SCIPY}NAME"')
    given = {key: value for key, value in table.items() if key != "distribution"}
    defaults = {k: v for k, v in defaults.items() if k in inspect.signature(family).parameters}
    return _called(_joint_normal if "names" in table else family, defaults | given)


def _called(family: Callable[..., Law], table: dict[str, Any], *leading: Any) -> Law:
    if family is not _scipy:
        check_keys(table, list(inspect.signature(family).parameters)[len(leading) :])
    checked = validate_call(config={"strict": True, "allow_inf_nan": False})(family)
    return checked(*leading, **table)


def _uncertain(table: Any, info: ValidationInfo) -> Law | float:
    if type(table) in (int, float) and math.isfinite(table):
        return table
    if not isinstance(table, dict):
        raise ValueError(f"must be a table with a `distribution`, or a plain number, not {table!r}")
    if "samples" in table or "calibration" in table:
        return _called(_samples if "samples" in table else _calibration, table, info.context)
    share = _percentages(table).get("sd")
    if share is not None and type(table.get("mean")) in (int, float):
        table = table | {"sd": share * abs(table["mean"])}
    return read_law(table)


def _scatter(table: Any) -> Law:
    if shares := _percentages(table):
        for key in ("mean", "sd", "lower", "mode", "upper", "loc", "scale"):
            if key not in shares and table.get(key):
                raise Mistake(key, f"must be a percentage, as `{min(shares)}` is")
    law = read_law(table | shares if shares else table, mean=0)
    if law.names:
        raise Mistake("names", "is for `uncertain` only")
    return replace(law, is_relative=bool(shares))


Uncertain = Annotated[Law | float, PlainValidator(_uncertain)]
Scatter = Annotated[Law, PlainValidator(_scatter)]


def _percentages(table: Any) -> dict[str, float]:
    """The values that are written like "1%", as shares."""
    items = table.items() if isinstance(table, dict) else ()
    matches = {key: _PERCENT.fullmatch(value) for key, value in items if isinstance(value, str)}
    return {key: float(match[1]) / 100 for key, match in matches.items() if match}


def _from_scipy(name: str, /, **arguments: Any) -> Any:
    from scipy import stats

    family = getattr(stats, name, None)
    if not hasattr(family, "rvs"):
        raise Mistake("distribution", f"names {name!r}, not a distribution of scipy")
    try:
        law = family(**arguments)  # type: ignore[misc]
        law.rvs(random_state=0)
    except (TypeError, ValueError) as error:
        cause = str(error).removeprefix("_parse_args() ")
        raise ValueError(f"does not suit {_SCIPY}{name}: {cause}") from None
    return law
