"""A design on the command line, as `w=2.5 t=3.5`."""

import argparse
from collections.abc import Sequence


def add_design_argument(parser: argparse.ArgumentParser, name: str, help: str) -> None:
    parser.add_argument(name, nargs="*", metavar="NAME=VALUE", help=help)


def named_design(words: Sequence[str] | None, names: Sequence[str]) -> dict[str, float]:
    """The value of each design variable."""
    pairs = [word.rpartition("=") for word in words or ()]
    if sorted(name for name, _, _ in pairs) != sorted(names):
        wanted = (
            " ".join(f"{name}=VALUE" for name in names) or "nothing: there is no design variable"
        )
        raise ValueError(f"For the design, give {wanted}.")
    try:
        return {name: float(value) for name, _, value in pairs}
    except ValueError as error:
        raise ValueError(f"The design's values must be numbers, such as 2.5: {error}.") from None
