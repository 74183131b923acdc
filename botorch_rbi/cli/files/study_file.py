"""The TOML file that describes a study: its problem, its program and how to run it."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

from botorch_rbi.cli.files.expressions import Formula, Inequality
from botorch_rbi.cli.files.header import BOOKKEEPING
from botorch_rbi.cli.files.laws import Law, Range
from botorch_rbi.cli.files.schema import Schema
from botorch_rbi.cli.files.section import Mistake, check_keys
from botorch_rbi.simulators.program import Program
from botorch_rbi.study.limits import MAX_INPUTS
from botorch_rbi.study.rows import Row
from botorch_rbi.study.storage import Store

if TYPE_CHECKING:
    from botorch_rbi.problem.problem import Problem
    from botorch_rbi.study.study import Study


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
        constants: The plain numbers among the uncertain inputs.
        storage: The study's SQLite file.
        run_options: The keyword arguments of `Study.run` that the file gives.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, (file := Schema.read(path))
        self._laws = {key: law for key, law in file.uncertain.items() if isinstance(law, Law)}
        self.constants = {key: v for key, v in file.uncertain.items() if not isinstance(v, Law)}
        self.design_names, self.output_names = list(file.design), list(file.event)
        self.input_names = [*file.design, *(name for k in self._laws for name in self._names(k))]
        with self._blaming():
            self._check_names()
            self._alpha = self._required_reliability()
        arguments = self.design_names, self.constants
        with self._blaming("constraints"):
            self._constraints = [Inequality(text, *arguments) for text in file.constraints]
        with self._blaming("cost"):
            if file.cost and not file.design:
                raise ValueError("needs design variables")
            self._cost = Formula(file.cost, *arguments) if file.cost else None
        settings = {"budget", "workers", "tolerance", "retries"}
        self.run_options = file.study.model_dump(include=settings, exclude_none=True)
        self.storage = path.parent / Path(file.study.storage or f"{path.stem}.db").expanduser()

    def rows(self) -> list[Row]:
        """The stored rows. A study that has not begun has none, and no file is made for it."""
        return self.store().rows() if self.storage.exists() else []

    def store(self) -> Store:
        return Store(self.storage, self.input_names, self.output_names, self.constants)

    def cost(self) -> Callable[..., float] | None:
        """The file's `cost`, as a function of the design variables by name."""
        return self._cost

    def ranges(self) -> dict[str, Range]:
        """The bounds of each design variable, and roughly those of most uncertain inputs."""
        ends = {n: v[:2] if isinstance(v, tuple) else v for n, v in self._file.design.items()}
        ranges = {name: (min(values), max(values)) for name, values in ends.items()}
        for key, law in self._laws.items():
            with self._blaming(f"uncertain.{key}"):
                ranges |= zip(self._names(key), law.ranges(), strict=False)
        return ranges

    def problem(self) -> "Problem":
        from botorch_rbi.problem.problem import Problem

        file, uncertain = self._file, dict[Any, Any](self.constants)
        for key, law in self._laws.items():
            with self._blaming(f"uncertain.{key}"):
                uncertain[self._names(key) if law.names else key] = law.build()
        scatter: dict[bool, dict[str, Any]] = {False: {}, True: {}}
        for name, law in file.scatter.items():
            with self._blaming(f"scatter.{name}"):
                scatter[law.is_relative][name] = law.build()
        with self._blaming():
            return Problem(
                file.design,
                uncertain,
                {name: (limits.lower, limits.upper) for name, limits in file.event.items()},
                self._alpha,
                {(a, b): rho for a, row in file.correlation.items() for b, rho in row.items()},
                scatter=scatter[False],
                relative_scatter=scatter[True],
                constraints=self._constraints,
            )

    def study(self) -> "Study":
        """Opens the study, and makes its file if there is none."""
        from botorch_rbi.study.study import Study

        options = self._file.study.model_dump(include={"strategy", "seed", "device"})
        return Study(self.problem(), storage=self.storage, cost=self._cost, **options)

    def program(self) -> Program:
        with self._blaming("program"):
            if self._file.program is None:
                raise ValueError("is missing; without one, use `ask` and `tell`")
        arguments = self._file.program.model_dump(exclude_none=True)
        arguments.setdefault("folder", f"{self._path.stem}-calls")
        try:
            program = Program(**arguments, directory=self._path.parent)
            program.check([*self.input_names, *self.constants], self.output_names)
        except ValueError as error:
            raise ValueError(f"{self._path}: in `program`, {error}") from None
        return program

    @contextmanager
    def _blaming(self, key: str | None = None) -> Iterator[None]:
        """Puts the file's name, and `key`, in front of errors."""
        try:
            yield
        except (ValueError, TypeError) as error:
            if key and isinstance(error, Mistake):
                error = Mistake(f"{key}.{error.key}", error.cause)
            elif key:
                error = Mistake(key, str(error))
            raise ValueError(f"{self._path}: {error}") from None

    def _names(self, key: str) -> tuple[str, ...]:
        return tuple(getattr(self._file.uncertain[key], "names", None) or [key])

    def _check_names(self) -> None:
        file, seen = self._file, set()
        if not (self._laws or file.scatter):
            raise Mistake("uncertain", "needs a distribution, unless there is `scatter`")
        if len(self.input_names) > MAX_INPUTS:
            raise Mistake("uncertain", f"and `design` are past the limit of {MAX_INPUTS} inputs")
        for name, key in [
            *((name, f"design.{name}") for name in file.design),
            *((name, f"uncertain.{k}") for k in file.uncertain for name in self._names(k)),
            *((name, f"event.{name}") for name in file.event),
        ]:
            if name.lower() in BOOKKEEPING:
                raise Mistake(key, f"cannot be called {name!r}: CSV files need that column")
            if not name or name != name.strip() or not name.isprintable():
                raise Mistake(key, "needs a name without outer spaces or control characters")
            if name in seen:
                raise Mistake(key, f"uses the name {name!r} a second time")
            seen.add(name)
        check_keys(file.scatter, file.design, "scatter.")
        random = [*self.input_names[len(file.design) :], *file.scatter]
        check_keys(file.correlation, random, "correlation.")
        for first, partners in file.correlation.items():
            check_keys(partners, (n for n in random if n != first), f"correlation.{first}.")

    def _required_reliability(self) -> float | dict[str, float] | None:
        file = self._file
        if file.alpha is not None and file.beta is not None:
            raise Mistake("beta", "and `alpha` say the same thing; give one of them")
        key, convert = ("alpha", float) if file.beta is None else ("beta", NormalDist().cdf)
        if (given := getattr(file, key)) is None:
            if file.design:
                raise Mistake("alpha", "is missing; give it or `beta` above the first [table]")
            return None
        if not isinstance(given, dict):
            return convert(given)
        check_keys(given, file.event, f"{key}.")
        if missing := [name for name in file.event if name not in given]:
            raise Mistake(f"{key}.{missing[0]}", "is missing")
        return {name: convert(value) for name, value in given.items()}
