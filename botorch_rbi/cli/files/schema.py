"""The keys of a study's TOML file."""

from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, TypeAdapter, field_validator

from botorch_rbi.cli.files.laws import Scatter, Uncertain
from botorch_rbi.cli.files.section import Mistake, Positive, Section, Share, Text, check_order
from botorch_rbi.study.limits import MAX_POINTS, MAX_WORKERS
from botorch_rbi.study.strategies import STRATEGIES


class _Interval(Section):
    lower: float
    upper: float
    log: bool = False
    integer: bool = False

    def stated(self) -> Any:
        check_order(self.lower, self.upper)
        if self.log and self.lower <= 0:
            raise ValueError(f"is logarithmic, so it must lie above zero, not from {self.lower:g}")
        return (self.lower, self.upper, "log") if self.log else (self.lower, self.upper)


class _Integers(Section):
    lower: int
    upper: int
    integer: Literal[True]
    step: Annotated[int, Field(ge=1)] = 1

    def stated(self) -> Any:
        if not self.step <= self.upper - self.lower <= 10**6:
            raise Mistake("upper", f"must be {self.step} to 1,000,000 above `lower`")
        return range(self.lower, self.upper + 1, self.step)


class _Catalogue(Section):
    values: Annotated[list[float], Field(min_length=2)]


def _design_variable(value: Any) -> Any:
    """The variable as `Problem` takes it."""
    if not isinstance(value, dict):
        is_list = isinstance(value, list) and len(value) > 1 and value[2:] in ([], ["log"])
        if not (is_list and all(type(end) in (int, float) for end in value[:2])):
            raise ValueError(
                'must be [lower, upper], [lower, upper, "log"] or { values = [...] }, '
                f"not {value!r}"
            )
        value = {"lower": value[0], "upper": value[1], "log": len(value) == 3}
    if "values" in value:
        _Catalogue.model_validate(value)
        return set(value["values"])
    is_whole = value.get("integer") is True or "step" in value
    return (_Integers if is_whole else _Interval).model_validate(value).stated()


def _one_or_each(kind: Any) -> PlainValidator:
    def validate(value: Any) -> Any:
        adapter: Any = TypeAdapter(dict[str, kind] if isinstance(value, dict) else kind)
        return adapter.validate_python(value, strict=True)

    return PlainValidator(validate)


class Limits(Section):
    lower: float | None = None
    upper: float | None = None

    def model_post_init(self, _: Any) -> None:
        if self.lower is None and self.upper is None:
            raise ValueError("needs `lower`, `upper` or both")
        check_order(self.lower, self.upper)


class ProgramTable(Section):
    command: Annotated[list[Text], Field(min_length=1)]
    template: Text | None = None
    output: Text | None = None
    patterns: dict[str, Text] | None = None
    timeout: Positive | None = None
    folder: Text | None = None


class StudyTable(Section):
    storage: Text | None = None
    strategy: str = "rbi"
    device: Text = "cpu"
    seed: Annotated[int, Field(ge=0)] | None = None
    budget: Annotated[int, Field(ge=1, le=MAX_POINTS)] | None = None
    workers: Annotated[int, Field(ge=1, le=MAX_WORKERS)] | None = None
    tolerance: Share | None = None
    retries: Annotated[int, Field(ge=0)] | None = None

    @field_validator("strategy")
    @classmethod
    def _built_in(cls, name: str) -> str:
        if name not in STRATEGIES:
            raise ValueError(f"must be one of {', '.join(STRATEGIES)}")
        return name


class Schema(Section):
    """The whole file. What one table says about another is checked by `StudyFile`."""

    alpha: Annotated[Any, _one_or_each(Share)] = None
    beta: Annotated[Any, _one_or_each(Annotated[float, Field(gt=-5.997, lt=5.997)])] = None
    constraints: list[Text] = Field(default_factory=list)
    cost: Text | None = None
    design: dict[str, Annotated[Any, PlainValidator(_design_variable)]] = Field(default={})
    uncertain: dict[str, Uncertain] = Field(default={})
    correlation: dict[str, dict[str, Annotated[float, Field(gt=-1, lt=1)]]] = Field(default={})
    scatter: dict[str, Scatter] = Field(default={})
    event: Annotated[dict[str, Limits], Field(min_length=1)]
    program: ProgramTable | None = None
    study: StudyTable = Field(default_factory=StudyTable)

    @field_validator("uncertain", mode="before")
    @classmethod
    def _name_single_inputs(cls, tables: Any) -> Any:
        for name, table in tables.items() if isinstance(tables, dict) else ():
            if isinstance(table, dict) and table.keys() & {"samples", "calibration"}:
                table.setdefault("names", [name])
        return tables
