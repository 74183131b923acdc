"""The tables of a TOML file as pydantic models, whose errors name the key at fault."""

import re
import reprlib
import tomllib
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from botorch_rbi.cli.files.records import read_text

MAX_BYTES = 2**20
Text = Annotated[str, Field(min_length=1)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(gt=0, lt=1)]

# Where pydantic's own words are Python's, and not those of TOML.
_CAUSES = {
    "dict_type": "must be a table",
    "model_type": "must be a table",
    "list_type": "must be a list in square brackets",
    "string_type": "must be text in quotes",
    "float_type": "must be a number",
    "int_type": "must be a whole number",
    "bool_type": "must be true or false",
    "greater_than": "must be above {gt:g}",
    "less_than": "must be below {lt:g}",
    "greater_than_equal": "must be at least {ge:g}",
    "less_than_equal": "must be at most {le:g}",
    "too_short": "must hold {min_length} or more items",
    "string_too_short": "must hold some text",
}


class Mistake(ValueError):
    """What is wrong with a key, whose dotted path starts from the table that is being read."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(f"`{key}` {cause.rstrip('.')}.")
        self.key, self.cause = key, cause


class Section(BaseModel):
    """A table with known keys, whose values are never converted from another kind."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False, extra="forbid", defer_build=True)

    @classmethod
    def read(cls, path: Path) -> Self:
        """The whole of a file."""
        text = read_text(path, MAX_BYTES)
        try:
            return cls.model_validate(tomllib.loads(text), context=path.parent)
        except tomllib.TOMLDecodeError as error:
            lines = text.rstrip().split("\n")
            where = re.search(r"at line (\d+), column (\d+)", str(error))
            line = lines[min(int(where[1]), len(lines)) - 1 if where else -1]
            # Word processors put in spaces and quotes that look like TOML's.
            sign = line[int(where[2]) - 1 :][:1] if where else ""
            odd = "" if sign.isascii() else f", at a {unicodedata.name(sign, 'control character')}"
            raise ValueError(
                f"{path} is not valid TOML: {error}{odd}: {line.strip()[:100]}"
            ) from None
        except ValidationError as errors:
            mistake = _as_mistake(errors.errors()[0])
            # TOML gives a key to the table above it.
            table, _, key = mistake.key.rpartition(".")
            is_stray = bool(table) and key in cls.model_fields
            hint = f" The file's own `{key}` goes above the first [table]." * is_stray
            raise ValueError(f"{path}: {mistake}{hint}") from None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            check_keys(values, cls.model_fields)
        return values


def check_keys(keys: Iterable[str], known: Iterable[str], table: str = "") -> None:
    """Refuses any of `keys` that is not `known`."""
    known = list(known)
    for key in keys:
        if key not in known:
            raise Mistake(table + key, f"is not a known key; {suggestion(key, known)}")


def check_order(lower: float | None, upper: float | None) -> None:
    if lower is not None and upper is not None and lower >= upper:
        raise Mistake("upper", f"must be above `lower`, which is {lower:g}, not {upper:g}")


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The choice that was probably meant, or else all of them."""
    by_case = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), by_case, n=1, cutoff=0.7):
        return f"perhaps `{by_case[close[0]]}` was meant"
    return f"the choices are {', '.join(by_case.values())}" if by_case else "there is none"


def _as_mistake(error: Any) -> Mistake:
    keys, context = [key for key in error["loc"] if isinstance(key, str)], error.get("ctx", {})
    if isinstance(own := context.get("error"), Mistake):
        return Mistake(".".join([*keys, own.key]), own.cause)
    if own or error["type"].startswith("missing"):
        return Mistake(".".join(keys), str(own or "is missing"))
    cause = _CAUSES.get(error["type"], "").format(**context)
    cause = cause or error["msg"].replace("Input should", "must")
    item = "has an item that " * any(isinstance(key, int) for key in error["loc"])
    return Mistake(".".join(keys), f"{item}{cause}, not {reprlib.repr(error['input'])}")
