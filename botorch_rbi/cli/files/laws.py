"""The distributions of a TOML file. They are checked when read, and built only when needed."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import ConfigDict, Field, PlainValidator, ValidationInfo, model_validator

from botorch_rbi.cli.files.section import Mistake, Positive, Section, Text, check_order, suggestion
from botorch_rbi.cli.files.tables import read_numbers
from botorch_rbi.problem.moments import gumbel_location_and_scale, lognormal_median_and_shape

_SCIPY = "scipy.stats."
_PERCENT = re.compile(r"\s*([+-]?(\d+\.?\d*|\.\d+))\s*%\s*")
Names = Annotated[list[Text], Field(min_length=1)]
Range = tuple[float, float]


class Law(Section):
    """The law of one or more inputs."""

    # Whether it is a scatter in proportion to the nominal value.
    _relative: bool = False

    @property
    def is_relative(self) -> bool:
        return self._relative

    def build(self) -> Any:
        """What `Problem` takes. This imports scipy or torch."""
        raise NotImplementedError

    def ranges(self) -> list[Range]:
        """Roughly where each input lies, if that is known without scipy."""
        return []


class _Normal(Law):
    mean: float
    sd: Positive

    def build(self) -> Any:
        return _from_scipy("norm", loc=self.mean, scale=self.sd)

    def ranges(self) -> list[Range]:
        return [(self.mean - 3 * self.sd, self.mean + 3 * self.sd)]


class _Gumbel(_Normal):
    def build(self) -> Any:
        location, scale = gumbel_location_and_scale(self.mean, self.sd)
        return _from_scipy("gumbel_r", loc=location, scale=scale)


class _Lognormal(Law):
    mean: Positive
    sd: Positive

    def build(self) -> Any:
        median, shape = lognormal_median_and_shape(self.mean, self.sd, math.log1p)
        return _from_scipy("lognorm", s=shape, scale=median)

    def ranges(self) -> list[Range]:
        median, shape = lognormal_median_and_shape(self.mean, self.sd, math.log1p)
        return [(median * math.exp(-3 * shape), median * math.exp(3 * shape))]


class _Weibull(Law):
    shape: Positive
    scale: Positive

    def build(self) -> Any:
        return _from_scipy("weibull_min", c=self.shape, scale=self.scale)

    def ranges(self) -> list[Range]:
        return [(0.0, self.scale * 7 ** (1 / max(self.shape, 0.1)))]


class _Uniform(Law):
    family: ClassVar[str] = "uniform"
    lower: float
    upper: float

    def model_post_init(self, _: Any) -> None:
        check_order(self.lower, self.upper)

    def build(self) -> Any:
        width = self.upper - self.lower
        return _from_scipy(self.family, **self._shape(), loc=self.lower, scale=width)

    def ranges(self) -> list[Range]:
        return [(self.lower, self.upper)]

    def _shape(self) -> dict[str, float]:
        return {}


class _Triangular(_Uniform):
    family = "triang"
    mode: float

    @model_validator(mode="after")
    def _mode_inside(self) -> Self:
        if not self.lower <= self.mode <= self.upper:
            raise Mistake("mode", "must lie between `lower` and `upper`")
        return self

    def _shape(self) -> dict[str, float]:
        return {"c": (self.mode - self.lower) / (self.upper - self.lower)}


class _Beta(_Uniform):
    family = "beta"
    a: Positive
    b: Positive

    def _shape(self) -> dict[str, float]:
        return {"a": self.a, "b": self.b}


class _Scipy(Law):
    model_config = ConfigDict(extra="allow")
    distribution: str
    names: Names | None = None

    def build(self) -> Any:
        return _from_scipy(self.distribution.removeprefix(_SCIPY), **self.model_extra or {})


class _JointNormal(Law):
    names: Names
    mean: list[float]
    covariance: list[list[float]]

    def model_post_init(self, _: Any) -> None:
        size, matrix = len(self.names), self.covariance
        if len(self.mean) != size:
            raise Mistake("mean", f"needs {size} numbers, one for each of `names`")
        if len(matrix) != size or matrix != [list(column) for column in zip(*matrix, strict=False)]:
            raise Mistake("covariance", f"must be a symmetric matrix of {size} rows")

    def build(self) -> Any:
        import torch

        # Unlike scipy's, torch's law takes variances that differ by many orders of magnitude.
        moments = (torch.tensor(m, dtype=torch.double) for m in (self.mean, self.covariance))
        try:
            return torch.distributions.MultivariateNormal(*moments)  # type: ignore[arg-type]
        except ValueError:
            raise Mistake("covariance", "must be positive definite") from None

    def ranges(self) -> list[Range]:
        reaches = [3 * abs(row[i]) ** 0.5 for i, row in enumerate(self.covariance)]
        return [(mean - r, mean + r) for mean, r in zip(self.mean, reaches, strict=True)]


class _Samples(Law):
    names: Names
    samples: Text

    def model_post_init(self, folder: Path) -> None:
        self.samples = str(folder / self.samples)

    def build(self) -> list[list[float]]:
        try:
            return read_numbers(Path(self.samples), self.names)
        except ValueError as error:
            raise Mistake("samples", f"cannot be used: {error}") from None

    def ranges(self) -> list[Range]:
        return [(min(column), max(column)) for column in zip(*self.build(), strict=True)]


class _Calibration(Law):
    names: Names
    calibration: Text

    def model_post_init(self, folder: Path) -> None:
        self.calibration = str(folder / self.calibration)

    def build(self) -> Any:
        from botorch_rbi.calibration import Posterior

        try:
            return Posterior.load(self.calibration)  # type: ignore[attr-defined,unused-ignore]
        except (ValueError, OSError) as error:
            raise Mistake("calibration", f"cannot be used: {error}") from None


_FAMILIES: dict[str, type[Law]] = {
    "normal": _Normal,
    "lognormal": _Lognormal,
    "gumbel": _Gumbel,
    "weibull": _Weibull,
    "uniform": _Uniform,
    "triangular": _Triangular,
    "beta": _Beta,
}


def read_law(table: Any, **defaults: float) -> Law:
    """The law of a table with a `distribution`."""
    if not isinstance(table, dict):
        raise ValueError(f"must be a table with a `distribution`, not {table!r}")
    family = table.get("distribution")
    if family is None:
        raise Mistake("distribution", "is missing")
    if str(family).startswith(_SCIPY):
        return _Scipy.model_validate(table)
    if (law := _FAMILIES.get(str(family).lower())) is None:
        hint = suggestion(str(family), [*_FAMILIES, f"{_SCIPY}NAME"])
        raise Mistake("distribution", f"is {family!r}, which is not known; {hint}")
    if "names" in table and law is not _Normal:
        raise Mistake("distribution", f'of several inputs must be "normal" or "{_SCIPY}NAME"')
    given = {key: value for key, value in table.items() if key != "distribution"}
    defaults = {key: value for key, value in defaults.items() if key in law.model_fields}
    return (_JointNormal if "names" in table else law).model_validate(defaults | given)


def _uncertain(table: Any, info: ValidationInfo) -> Law | float:
    if type(table) in (int, float) and math.isfinite(table):
        return table
    if isinstance(table, dict) and "samples" in table:
        return _Samples.model_validate(table, context=info.context)
    if isinstance(table, dict) and "calibration" in table:
        return _Calibration.model_validate(table, context=info.context)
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
    if getattr(law, "names", None):
        raise Mistake("names", "is for `uncertain` only")
    law._relative = bool(shares)
    return law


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
