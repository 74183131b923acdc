"""The keys of a calibration's TOML file."""

from typing import Annotated, Any, Self

from pydantic import Field, PlainValidator, TypeAdapter, model_validator

from botorch_rbi.cli.files.laws import Law, read_law
from botorch_rbi.cli.files.schema import Limits, ProgramTable
from botorch_rbi.cli.files.section import Mistake, Section, Text, check_keys, suggestion
from botorch_rbi.study.limits import MAX_WORKERS

# The keys of each family, in the order in which `independent_inputs` takes their values.
_KEYS = {
    **dict.fromkeys(("normal", "lognormal", "gumbel", "gamma", "beta"), ("mean", "sd")),
    "weibull": ("shape", "scale"),
    "uniform": ("lower", "upper"),
}
_Finite = Annotated[float, Field(allow_inf_nan=False)]
Input = Law | tuple[Any, ...]


def _input(table: Any) -> Input:
    """A law that is known, or a family with its arguments."""
    if not isinstance(table, dict):
        return ("constant", _argument(table))
    values = {key: value for key, value in table.items() if key != "distribution"}
    if not any(isinstance(value, str) for value in values.values()):
        return read_law(table)
    if (family := str(table.get("distribution")).lower()) not in _KEYS:
        raise Mistake(
            "distribution", f"cannot have unknown parameters; {suggestion(family, _KEYS)}"
        )
    check_keys(values, _KEYS[family])
    for key in set(_KEYS[family]) - set(values):
        raise Mistake(key, "is missing")
    return (family, *(_argument(values[key]) for key in _KEYS[family]))


def _argument(value: Any) -> str | float:
    return (
        value
        if isinstance(value, str)
        else TypeAdapter(_Finite).validate_python(value, strict=True)
    )


class Settings(Section):
    budget: Annotated[int, Field(ge=1)] = 150
    workers: Annotated[int, Field(ge=1, le=MAX_WORKERS)] | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    result: Text | None = None


class CalibrationFile(Section):
    """The whole file. Without a `program`, the `outputs` are inputs that were measured."""

    measurements: Text
    outputs: Annotated[list[Text], Field(min_length=1)]
    conditions: list[Text] = Field(default=[])
    priors: dict[str, Annotated[Law, PlainValidator(lambda table: read_law(table))]]
    inputs: dict[str, Annotated[Input, PlainValidator(_input)]]
    noise: dict[str, Annotated[float, Field(ge=0)]] = Field(default={})
    limits: dict[str, Limits] = Field(default={})
    program: ProgramTable | None = None
    calibration: Settings = Field(default_factory=Settings)

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        for name, law in self.inputs.items():
            for argument in law[1:] if isinstance(law, tuple) else ():
                if isinstance(argument, str) and argument not in self.priors:
                    hint = suggestion(argument, self.priors)
                    raise Mistake(
                        f"inputs.{name}", f"uses {argument!r}, which has no prior; {hint}"
                    )
        check_keys(self.noise, self.outputs, "noise.")
        check_keys(self.limits, self.outputs, "limits.")
        names = [*self.outputs, *self.conditions, *(self.inputs if self.program else ())]
        for name in {name for name in names if names.count(name) > 1}:
            raise Mistake("outputs", f"and the other names must differ, but {name!r} is used twice")
        if self.program is None and (self.conditions or not set(self.outputs) <= set(self.inputs)):
            raise Mistake(
                "program", "is missing; without one, `outputs` must be inputs, with no `conditions`"
            )
        return self
