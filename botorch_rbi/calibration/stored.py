"""The JSON file of a saved result. It holds numbers and names, and nothing that is executed."""

import math
import os
from pathlib import Path
from typing import Any, Final, Literal

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, FiniteFloat, ValidationError
from scipy import stats

from botorch_rbi.calibration.inputs import IndependentInputs
from botorch_rbi.calibration.priors import Priors
from botorch_rbi.problem.distributions import Marginal

FORMAT: Final = "botorch_rbi calibration"
VERSION = 1


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="null")


class StoredPrior(_Entry):
    """Any prior, as its support and its distribution function at some values."""

    lower: float | None
    upper: float | None
    discrete: bool
    values: list[FiniteFloat]
    cdf: list[FiniteFloat]

    @classmethod
    def of(cls, prior: Marginal) -> "StoredPrior":
        values = prior.from_normal(torch.linspace(-4, 4, 81)).unique()
        lower, upper = (end if math.isfinite(end) else None for end in prior.support)
        table = {"values": values.tolist(), "cdf": prior.cdf(values).tolist()}
        return cls(lower=lower, upper=upper, discrete=prior.discrete, **table)

    def distribution(self) -> Any:
        if self.discrete:
            return stats.rv_discrete(values=(self.values, np.diff([0, *self.cdf[:-1], 1])))
        return stats.rv_histogram((np.diff(self.cdf), self.values), density=False)


class StoredInput(_Entry):
    """A family of `independent_inputs`, or of scipy, which may be frozen with its `keywords`."""

    family: str
    source: Literal["botorch_rbi", "scipy", "scipy, frozen"]
    arguments: list[float | str]
    keywords: dict[str, float] = {}

    @classmethod
    def of(cls, family: Any, *arguments: Any) -> "StoredInput | None":
        if isinstance(family, str):
            return cls(family=family, source="botorch_rbi", arguments=list(arguments))
        name = getattr(getattr(family, "dist", family), "name", "")
        if type(getattr(family, "dist", family)) is not type(getattr(stats, name, None)):
            return None
        if not hasattr(family, "dist"):
            return cls(family=name, source="scipy", arguments=list(arguments))
        return cls(family=name, source="scipy, frozen", arguments=family.args, keywords=family.kwds)

    def specification(self) -> tuple[Any, ...]:
        if self.source == "botorch_rbi":
            return (self.family, *self.arguments)
        family = getattr(stats, self.family, None)
        if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
            raise ValueError(f"{self.family!r} is not a distribution of scipy")
        if self.source == "scipy":
            return (family, *self.arguments)
        return (family(*self.arguments, **self.keywords),)


class Header(BaseModel):
    format: Literal["botorch_rbi calibration"]
    version: int


class Stored(Header, _Entry):
    """The whole file. A null stands for NaN, and `inputs` is null for a function of the user's."""

    priors: dict[str, StoredPrior]
    inputs: dict[str, StoredInput] | None
    num_uniforms: int
    has_response: bool
    noise: list[FiniteFloat] | None
    output_names: list[str | int] | None
    condition_names: list[str | int] | None
    failure: str | None
    fit_p_value: float | None
    outliers: list[int]
    num_calls: int
    num_failed_calls: int
    num_parameter_sets: int
    seed: int
    observed: list[list[float | None]]
    conditions: list[list[FiniteFloat]] | None
    samples: list[list[FiniteFloat]]

    @classmethod
    def read(cls, path: Path) -> "Stored":
        text = path.read_bytes()
        try:
            if (version := Header.model_validate_json(text).version) != VERSION:
                raise ValueError(
                    f"{path} has version {version} of the format, and this botorch_rbi reads "
                    f"version {VERSION}. Upgrade it."
                )
            return cls.model_validate_json(text)
        except ValidationError as errors:
            error = errors.errors()[0]
            where = ".".join(map(str, error["loc"]))
            raise ValueError(
                f"{path} is not a saved calibration, or is damaged: {where} {error['msg']}."
            ) from None

    def write(self, path: Path) -> None:
        """Replaces the file at once, so that an interruption leaves the old one."""
        partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
        try:
            partial.write_text(self.model_dump_json() + "\n", encoding="utf-8")
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def restored_priors(self) -> Priors:
        priors = Priors({name: prior.distribution() for name, prior in self.priors.items()})
        for marginal, prior in zip(priors.marginals, self.priors.values(), strict=True):
            marginal.support = (
                -math.inf if prior.lower is None else prior.lower,
                math.inf if prior.upper is None else prior.upper,
            )
        return priors

    def restored_inputs(self) -> IndependentInputs | None:
        if self.inputs is None:
            return None
        specifications = {name: law.specification() for name, law in self.inputs.items()}
        return IndependentInputs(specifications, list(self.priors))


def stored_inputs(simulator: Any) -> dict[str, StoredInput] | None:
    """The families of a simulator, if they can all be named."""
    if not isinstance(simulator, IndependentInputs):
        return None
    laws = {
        name: StoredInput.of(*specification) for name, specification in simulator.inputs.items()
    }
    named = {name: law for name, law in laws.items() if law is not None}
    return named if len(named) == len(laws) else None
