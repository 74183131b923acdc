"""A table of a TOML file, whose mistakes are reported with the key at fault."""

import math
import re
import reprlib
import tomllib
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from botorch_rbi.cli.files.tables import read_text

MAX_BYTES = 2**20
_KINDS = {
    float: "a finite number",
    int: "a whole number",
    str: "text in quotes",
    list: "a list in square brackets",
    dict: "a table",
}


class Section:
    """The table at `keys` in the file `path`."""

    def __init__(self, path: Path, values: dict[str, Any], keys: tuple[str, ...] = ()) -> None:
        self.path, self.values, self.keys = path, values, keys

    @classmethod
    def read(cls, path: Path) -> "Section":
        """The whole of a file."""
        text = read_text(path, MAX_BYTES)
        try:
            return cls(path, tomllib.loads(text))
        except tomllib.TOMLDecodeError as error:
            lines = text.rstrip().split("\n")
            where = re.search(r"at line (\d+)", str(error))
            line = lines[min(int(where[1]), len(lines)) - 1 if where else -1]
            raise ValueError(f"{path} is not valid TOML: {error}: {line.strip()[:100]}") from None

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def __iter__(self) -> Iterator[str]:
        return iter(self.values)

    def error(self, key: str | None, cause: str) -> ValueError:
        """The error for `key`, or for the whole table if that is None."""
        keys = self.keys if key is None else (*self.keys, key)
        return ValueError(f"{self.path}: `{'.'.join(keys)}` {cause.rstrip('.')}.")

    def allow(self, *keys: str) -> None:
        """Refuses any other key."""
        for key in self.values:
            if key not in keys:
                raise self.error(key, f"is not a known key; {suggestion(key, keys)}")

    def get(self, key: str, kind: type) -> Any:
        """The value of `key`, which must be there and of this kind."""
        if key not in self.values:
            raise self.error(key, "is missing")
        if not is_a(value := self.values[key], kind):
            raise self.error(key, f"must be {_KINDS[kind]}, not {reprlib.repr(value)}")
        return value

    def list_of(self, key: str, kind: type, length: int | None = None) -> list[Any]:
        """The value of `key`, a list that is not empty."""
        items = self.get(key, list)
        if not (items and all(is_a(i, kind) for i in items) and length in (None, len(items))):
            count = "at least one item" if length is None else f"{length} items"
            raise self.error(key, f"needs {count}, each {_KINDS[kind]}, not {reprlib.repr(items)}")
        return items

    def between(self, key: str, kind: type, low: float, high: float = math.inf) -> Any:
        """The value of `key`. Whole numbers may reach `low` and `high`, and others may not."""
        value = self.get(key, kind)
        if not (low <= value <= high if kind is int else low < value < high):
            above, below = ("at least", "at most") if kind is int else ("above", "below")
            bounds = f"{above} {low:g}" + (f" and {below} {high:g}" if high < math.inf else "")
            raise self.error(key, f"must be {bounds}, not {value}")
        return value

    def section(self, key: str, required: bool = True) -> "Section":
        """The table `key`, which is empty if it is absent and not required."""
        values = self.get(key, dict) if required or key in self else {}
        return Section(self.path, values, (*self.keys, key))


def is_a(value: Any, kind: type) -> bool:
    """Whether a TOML value is of this kind. A whole number is also a float."""
    if kind in (int, float):
        return type(value) in (int, kind) and abs(value) < 1e308
    return isinstance(value, kind) and value != ""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The choice that was probably meant, or else all of them."""
    close = get_close_matches(word.lower(), choices := list(choices), n=1, cutoff=0.7)
    return f"perhaps `{close[0]}` was meant" if close else f"the choices are {', '.join(choices)}"
