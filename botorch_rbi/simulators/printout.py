"""The result in what a program printed or wrote."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from botorch_rbi.simulators.outcome import variance_name

# A log may name thousands of things. So many are kept beside the outputs that were asked for.
_MOST_FURTHER_OUTPUTS = 100
_MOST_LIST_STARTS = 1000
# MATLAB and Octave put the value on a later line.
_VALUE = r"(?:=\s*|:[ \t]*)(?P<value>[^\s;]+?)(?=[,;]?(?:\s|$)|;|,[^\W\d])"
_FURTHER_NAME = r"[^\W\d][\w.()\[\]]*"
# The start of a number, or what stands in for one: Fortran prints stars if it does not fit.
_MEANT_AS_NUMBER = re.compile(r"[+-]?(\.?\d|\*+$|(nan|inf|infinity|failed|error)\b)", re.I)
_GOES_ON = re.compile(r"[ \t]+[*/^]\s|[ \t]+[+-][ \t]+\d|,?[ \t]+[+-]?\.?\d[\d.eEdD+-]*(?![^\s,])")
_TIMING_LABEL = re.compile(
    r"\b(elapsed|cpu|wall[ -]?clock|(wall|run|total|execution)[ -]?time)\b\D*$", re.IGNORECASE
)


def read_printout(
    text: str,
    output_names: Sequence[str],
    patterns: Mapping[str, re.Pattern[str]],
    input_names: Collection[str],
) -> Any:
    """The outputs by name or, if `text` names none, the number or JSON list that it ends with.

    An output comes from its pattern, else from the last JSON object, else from the last line
    `name = value`. A value that is no number is returned as text.

    Raises:
        ValueError: There is no result. The message goes on from the name of the file.
    """
    text = text.replace("\r\n", "\n").strip()
    matched = {name: _last_match(name, pattern, text) for name, pattern in patterns.items()}
    named = _last_json_object(text) | matched
    if named and output_names and all(name in named for name in output_names):
        return named
    named = _assignments(text, output_names, input_names) | named
    found = [name in named for name in output_names]
    if matched or (found and all(found)):
        return named
    if (ending := _ending(text)) is not None and not (any(found) and isinstance(ending, float)):
        return ending
    if any(found) or (named and not output_names):
        return named
    wanted = output_names[0] if output_names else "name"
    last_line = text.rpartition("\n")[2][-80:]
    raise ValueError(
        f"must have a line `{wanted} = value`, or end with a number or a JSON object, "
        f"not {last_line!r}"
    )


def _number(word: str) -> float | str:
    # Fortran writes 1.5D+03, and drops the letter to make room for a third digit: 0.1-100.
    with suppress(ValueError):
        return float(re.sub(r"[dD]|(?<=\.)(\d*)(?=[+-]\d{3}$)", r"\1e", word.strip()))
    return word


def _last_match(name: str, pattern: re.Pattern[str], text: str) -> float | str:
    if not (words := pattern.findall(text)):
        raise ValueError(f"has no match for the pattern of {name!r}")
    return _number(words[-1])


def _last_json_object(text: str) -> dict[str, Any]:
    """The last object that starts a line, and is not part of another."""
    starts, decoder = re.compile(r'^[ \t]*(?=\{\s*")', re.MULTILINE), json.JSONDecoder()
    last: dict[str, Any] = {}
    position = 0
    while start := starts.search(text, position):
        try:
            last, position = decoder.raw_decode(text, start.end())
        except json.JSONDecodeError as error:
            last, position = {}, max(error.pos, start.end()) + 1
    return last


def _assignments(
    text: str, output_names: Sequence[str], input_names: Collection[str]
) -> dict[str, float | str]:
    """The last value of each name, in lines that start with one or more `name = value`."""
    wanted = [*output_names, *map(variance_name, output_names)]
    names = "|".join([*map(re.escape, wanted), _FURTHER_NAME])
    pair = rf"[ \t]*(?P<name>{names})[ \t]*{_VALUE}(?:[ \t]+[^\s=:,;]+[,;]|[,;])?"
    first, following = re.compile(f"^{pair}", re.M | re.I), re.compile(pair, re.I)
    values: dict[str, float | str] = {}
    for start in first.finditer(text):
        match: re.Match[str] | None = start
        while match and _MEANT_AS_NUMBER.match(match["value"]):
            if match["name"] not in input_names:
                # One number of a vector or a formula is not its value.
                more = _GOES_ON.match(text, match.end("value"))
                word = match["value"] + (more[0] if more else "")
                values[match["name"]] = _number(word)
            match = following.match(text, match.end())
    # SPICE and Fortran programs change the case of names.
    for name in wanted:
        alike = [other for other in values if other.lower() == name.lower() and other not in wanted]
        if name not in values and len(alike) == 1:
            values[name] = values.pop(alike[0])
    further = [name for name in values if name not in wanted][-_MOST_FURTHER_OUTPUTS:]
    return {name: values[name] for name in [*wanted, *further] if name in values}


def _ending(text: str) -> Any:
    """The number or the JSON that `text` ends with, or None."""
    before, _, last_line = text.rpartition("\n")
    if isinstance(number := _number(last_line), float):
        if _TIMING_LABEL.search(label := before.rpartition("\n")[2][-200:]):
            raise ValueError(
                f"ends with {label.strip()!r} {number:g}, which is a timing. "
                "Print the result as `name = value`, or give a pattern for it"
            )
        return number
    if text.endswith("}"):
        return _last_json_object(text) or None
    if text.endswith("]"):
        starts = [match.start() for match in re.finditer(r"^[ \t]*\[", text, re.MULTILINE)]
        for start in reversed(starts[-_MOST_LIST_STARTS:]):
            with suppress(ValueError):
                return json.loads(text[start:])
    return None
