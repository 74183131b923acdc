"""The TOML file that describes a study: its problem, its program and how to run it."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from botorch_rbi.cli.files.laws import Law, read_joint, read_marginal
from botorch_rbi.cli.files.section import Section
from botorch_rbi.simulators.program import Program
from botorch_rbi.study.limits import MAX_INPUTS, MAX_POINTS, MAX_WORKERS
from botorch_rbi.study.rows import Row
from botorch_rbi.study.storage import Store
from botorch_rbi.study.strategies import STRATEGIES

if TYPE_CHECKING:
    from botorch_rbi.problem.problem import Problem
    from botorch_rbi.study.study import Study

# The columns that CSV files have besides inputs and outputs.
BOOKKEEPING = ("id", "state", "reason")
_SETTINGS: dict[str, tuple[type, float, float]] = {
    "budget": (int, 1, MAX_POINTS),
    "workers": (int, 1, MAX_WORKERS),
    "tolerance": (float, 0, 1),
    "retries": (int, 0, math.inf),
    "seed": (int, 0, math.inf),
}


def add_command(
    subparsers: Any, name: str, summary: str, handler: Callable[[argparse.Namespace], None]
) -> argparse.ArgumentParser:
    """Adds a command whose first argument, `file`, is a study's TOML file."""
    parser = subparsers.add_parser(name, help=summary, description=summary)
    parser.add_argument("file", type=Path, help="the TOML file that describes the study")
    parser.set_defaults(handler=handler)
    return parser


def open_study(path: Path) -> "Study":
    """The stored study of a TOML file, which must exist."""
    file = StudyFile(path)
    if not file.storage.exists():
        raise ValueError(f"The study {file.storage} does not exist yet: `run` or `tell` starts it.")
    return file.study()


class StudyFile:
    """A checked TOML file. Only `problem` and `study` import torch.

    Attributes:
        storage: The study's SQLite file.
        run_options: The keyword arguments of `Study.run` that the file gives.
    """

    def __init__(self, path: Path) -> None:
        self._root = root = Section.read(path)
        root.allow(
            "alpha", "design", "uncertain", "correlation", "scatter", "event", "program", "study"
        )
        self._alpha = root.between("alpha", float, 0, 1)
        design, event = root.section("design"), root.section("event")
        scatter = root.section("scatter", required=False)
        uncertain = root.section("uncertain", required=not scatter.values)
        self._design = {name: _bounds(design, name) for name in design}
        self._event = {name: _limits(event.section(name)) for name in event}
        scatter.allow(*design)
        self._scatter = {name: read_marginal(scatter.section(name)) for name in scatter}
        self._uncertain: dict[Any, Law] = {}
        named = [(name, design, name) for name in design]
        for key in uncertain:
            names = self._read_uncertain(uncertain.section(key))
            named += [(name, uncertain, key) for name in names]
        self.input_names = [name for name, _, _ in named]
        self.design_names, self.output_names = list(design), list(event)
        for section in (design, event, scatter if scatter.values else uncertain):
            if not section.values:
                raise section.error(None, "must not be empty")
        if len(named) > MAX_INPUTS:
            raise uncertain.error(None, f"and `design` are past the limit of {MAX_INPUTS} inputs")
        _check_names([*named, *((name, event, name) for name in event)])
        self._correlation = self._read_correlation(root.section("correlation", required=False))
        self._read_settings(root.section("study", required=False))
        self._program = _program_arguments(root.section("program")) if "program" in root else None

    def rows(self) -> list[Row]:
        """The stored rows. A study that has not begun has none, and no file is made for it."""
        return self.store().rows() if self.storage.exists() else []

    def store(self) -> Store:
        return Store(self.storage, self.input_names, self.output_names)

    def problem(self) -> "Problem":
        from botorch_rbi.problem.problem import Problem

        uncertain = {key: law() for key, law in self._uncertain.items()}
        scatter = {name: law() for name, law in self._scatter.items()}
        try:
            return Problem(
                self._design, uncertain, self._event, self._alpha, self._correlation, scatter
            )
        except (ValueError, TypeError) as error:
            raise ValueError(f"{self._root.path}: {error}") from None

    def study(self) -> "Study":
        """Opens the study, and makes its file if there is none."""
        from botorch_rbi.study.study import Study

        return Study(self.problem(), self._strategy, storage=self.storage, seed=self._seed)

    def program(self) -> Program:
        if self._program is None:
            raise self._root.error("program", "is missing; without one, use `ask` and `tell`")
        try:
            program = Program(**self._program)
            program.check(self.input_names)
        except ValueError as error:
            raise ValueError(f"{self._root.path}: in `program`, {error}") from None
        return program

    def _read_uncertain(self, section: Section) -> tuple[str, ...]:
        name = section.keys[-1]
        if "names" in section or "samples" in section:
            names = tuple(section.list_of("names", str)) if "names" in section else (name,)
            self._uncertain[names] = read_joint(section, names)
            return names
        self._uncertain[name] = read_marginal(section)
        return (name,)

    def _read_correlation(self, section: Section) -> dict[tuple[str, str], float]:
        names = [*self.input_names[len(self._design) :], *self._scatter]
        section.allow(*names)
        pairs: dict[tuple[str, str], float] = {}
        for first in section:
            partners = section.section(first)
            partners.allow(*(name for name in names if name != first))
            pairs |= {(first, name): partners.between(name, float, -1, 1) for name in partners}
        return pairs

    def _read_settings(self, section: Section) -> None:
        section.allow("storage", "strategy", *_SETTINGS)
        options = {
            key: section.between(key, *_SETTINGS[key]) for key in _SETTINGS if key in section
        }
        self._seed, self.run_options = options.pop("seed", None), options
        self._strategy = section.get("strategy", str) if "strategy" in section else "rbi"
        if self._strategy not in STRATEGIES:
            raise section.error("strategy", f"must be one of {', '.join(STRATEGIES)}")
        name = section.get("storage", str) if "storage" in section else f"{section.path.stem}.db"
        self.storage = section.path.parent / Path(name).expanduser()


def _check_names(named: list[tuple[str, Section, str]]) -> None:
    seen = set()
    for name, section, key in named:
        if name.lower() in BOOKKEEPING:
            raise section.error(key, f"cannot be called {name!r}: CSV files need that column")
        if not name or name != name.strip() or not name.isprintable():
            raise section.error(key, "needs a name without outer spaces or control characters")
        if name in seen:
            raise section.error(key, f"uses the name {name!r} a second time")
        seen.add(name)


def _bounds(design: Section, name: str) -> tuple[float, float] | range:
    if not isinstance(design.values[name], dict):
        lower, upper = design.list_of(name, float, 2)
        if lower >= upper:
            raise design.error(name, f"must be [lower, upper], not {[lower, upper]}")
        return lower, upper
    section = design.section(name)
    section.allow("lower", "upper", "integer", "step")
    if not isinstance(integer := section.values.get("integer", False), bool):
        raise section.error("integer", "must be true or false")
    if integer:
        step = section.between("step", int, 1) if "step" in section else 1
        lower = section.get("lower", int)
        return range(lower, section.between("upper", int, lower + step, lower + 10**6) + 1, step)
    if "step" in section:
        raise section.error("step", "needs `integer = true`")
    return section.get("lower", float), section.between("upper", float, section.get("lower", float))


def _limits(section: Section) -> tuple[float | None, float | None]:
    section.allow("lower", "upper")
    if not section.values:
        raise section.error(None, "needs `lower`, `upper` or both")
    lower = section.get("lower", float) if "lower" in section else None
    floor = -math.inf if lower is None else lower
    return lower, section.between("upper", float, floor) if "upper" in section else None


def _program_arguments(section: Section) -> dict[str, Any]:
    section.allow("command", "template", "output", "timeout", "folder")
    arguments = {k: section.get(k, str) for k in ("template", "output", "folder") if k in section}
    if "timeout" in section:
        arguments["timeout"] = section.between("timeout", float, 0)
    return {
        "command": section.list_of("command", str),
        "directory": section.path.parent,
        "folder": f"{section.path.stem}-calls",
        **arguments,
    }
