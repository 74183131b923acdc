"""The header of a table: which row it is, and which of its cells are the names that we look for."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

# The columns that tables of results have besides inputs and outputs.
BOOKKEEPING = ("id", "state", "reason")
# As in `margin [MPa]`, `margin (MPa)` and `margin / MPa`.
_UNIT = re.compile(r"(?<=\S)\s*(\[[^\[\]]*\]|\([^()]*\)|\s/\s\S+)$")
_UNIT_ALONE = re.compile(r"\[.*\]|\(.*\)|(1/|[^\d\s.,+#−-])[^\s,]{0,15}( \D\S{0,5})?|-+")


class Header(NamedTuple):
    """A row that may be the header, with the cells that it has if split at `delimiter`."""

    row: int
    delimiter: str
    columns: list[str]


def best_header(candidates: Iterable[Header], names: Sequence[str]) -> Header:
    """The first of the rows that hold the most of `names`, with its columns respelled."""

    def merit(header: Header) -> tuple[int, float]:
        count = len({*header.columns} & {*names})
        if header.delimiter == " ":  # Split so, a title may hold the names among other words.
            return count, -len(header.columns)
        # A title may be one of the names, and then heads fewer columns than the header.
        return count, sum(cell[:1].isalpha() for cell in header.columns) if count else 0

    named = (header._replace(columns=respelled(header.columns, names)) for header in candidates)
    return max(named, key=merit, default=Header(1, ",", []))


def respelled(cells: Sequence[str], names: Sequence[str]) -> list[str]:
    """`cells`, with each that can stand for just one of `names` replaced by it.

    Letter case, spaces for underscores, a leading `#` and a unit make no difference. The closest
    spelling wins, so `T` and `t`, or `y` and `y (old)`, are kept apart.
    """
    columns = [cell if cell in names else cell.lstrip("#% ") for cell in cells]
    steps: list[tuple[Callable[[str], str], Callable[[str], str]]]
    steps = [(str, _without_unit), (_folded, str), (_folded, _without_unit)]
    for fold, strip in steps:
        absent = [(name, fold(name)) for name in names if name not in columns]
        for index, cell in enumerate(columns):
            spelling = fold(strip(cell))
            alike = [name for name, folded in absent if folded == spelling]
            if cell not in names and len(alike) == 1:
                columns[index] = alike[0]
    return columns


def without_units(columns: Sequence[str], names: Sequence[str]) -> list[str]:
    """`columns`, with further ones such as `mass [kg]` called `mass` if that name is free."""
    bare = [c if c in names or not re.search(r"\s|\[\D", c) else _without_unit(c) for c in columns]
    return [b if bare.count(b) == 1 else column for b, column in zip(bare, columns, strict=True)]


def is_unit(cell: str) -> bool:
    """Whether `cell` could stand in a row of units."""
    return bool(_UNIT_ALONE.fullmatch(cell))


def _without_unit(cell: str) -> str:
    return _UNIT.sub("", cell) if len(cell) < 200 else cell


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).casefold())
