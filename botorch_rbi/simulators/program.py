"""An external program as a simulator."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from botorch_rbi.simulators import supervisor
from botorch_rbi.simulators.outcome import Accident

INPUTS_FILE = "inputs.json"
MAX_TEMPLATE_BYTES = 100 * 2**20
# Only the end of a log is searched for the result.
_TAIL_BYTES = 2**20


class ProgramFailed(Exception):
    """The program crashed, ran out of time, or left no result."""


class Program:
    """A simulator that runs a command, without a shell, in a new folder for each call.

    An input `w` goes in through the placeholder `{w}` (or `{w:12.5e}`) in the command or the
    template, or through `inputs.json` in the call's folder. `{here}` stands for `directory`, and
    `{python}` for the running interpreter. All other braces stay as they are. The result is a JSON
    object or a number, at the end of what the program prints or of the file `output`.

    Args:
        command: The program and its arguments. The program, and a script that is its first
            argument, may be given relative to `directory`.
        template: A text file that is copied to the call's folder with its placeholders filled in,
            under its own name less a final `.template`.
        output: The file in the call's folder that holds the result, if it is not printed.
        timeout: Seconds after which the program and its children are ended, as a failure.
        folder: Where the calls' folders are kept.
        directory: What relative paths start from; by default the current directory.

    Examples:
        >>> beam = Program(["./beam", "--width", "{w}", "--load", "{V}"], timeout=3600)
        >>> study.run(beam, budget=40, workers=4)
    """

    def __init__(
        self,
        command: Sequence[str | os.PathLike[str]],
        template: str | os.PathLike[str] | None = None,
        output: str | None = None,
        timeout: float | None = None,
        folder: str | os.PathLike[str] = "calls",
        directory: str | os.PathLike[str] = ".",
    ) -> None:
        if not (
            isinstance(command, list | tuple)
            and command
            and all(isinstance(word, str | os.PathLike) for word in command)
        ):
            raise ValueError(
                f"`command` must be a list of strings, one for each argument, not {command!r}."
            )
        if timeout is not None and not (isinstance(timeout, Real) and 0 < timeout < math.inf):
            raise ValueError(f"`timeout` must be a positive number of seconds, not {timeout!r}.")
        if output is not None and (Path(output).is_absolute() or ".." in Path(output).parts):
            raise ValueError(f"`output` must be a file inside the call's folder, not {output!r}.")
        self.directory = Path(directory).absolute()
        self.folder = self.directory / Path(folder).expanduser()
        self.output = output
        self.timeout = None if timeout is None else float(timeout)
        self._templates = {} if template is None else _read_template(self.directory / template)
        self.command = self._anchored([os.fspath(word) for word in command])

    def __repr__(self) -> str:
        return f"Program({self.command})"

    def __call__(self, /, **inputs: float) -> Any:
        """Runs the program once, and returns the number or the mapping that it reported."""
        return self.call(inputs, uuid.uuid4().hex[:12])

    def check(self, input_names: Sequence[str]) -> None:
        """Refuses a program that cannot be found, or that some of the inputs would not reach."""
        executable = self._fill(self.command[0], dict.fromkeys(input_names, 1))
        if shutil.which(executable) is None:
            raise ValueError(f"`command` starts with {executable!r}, which is not an executable.")
        text = "\n".join([*self.command, *self._templates.values()])
        used = {match["name"] for match in _placeholders(input_names).finditer(text)}
        unused = [name for name in input_names if name not in used]
        if unused and (used or self._templates) and INPUTS_FILE not in text:
            raise ValueError(
                f"`command` and `template` (read as UTF-8) have no placeholder {{{unused[0]}}}, "
                f"so the program would never see {unused}."
            )
        try:
            self._fill(text, dict.fromkeys(input_names, 1))
        except ValueError as error:
            raise ValueError(f"`command` or `template` has a bad placeholder: {error}") from None

    def call(self, inputs: Mapping[str, float], name: str) -> Any:
        """The result of the call `name`, which is run only if it has not been run before.

        Raises:
            ProgramFailed: The program failed on these inputs.
            Accident: It could not start, was ended from outside, or exited with code 75.
        """
        folder = self.folder / name
        inputs = {k: int(v) if isinstance(v, Integral) else float(v) for k, v in inputs.items()}
        files = {file: self._fill(text, inputs) for file, text in self._templates.items()}
        job = {
            "command": [self._fill(word, inputs) for word in self.command],
            "files": {INPUTS_FILE: json.dumps(inputs), **files},
            "folder": str(folder),
            "timeout": self.timeout,
        }
        try:
            status = self._supervise(job, name)
        except OSError as error:
            raise Accident(f"the program could not be run: {error}") from None
        if status["problem"]:
            last_words = _tail(folder / supervisor.STDERR).rpartition("\n")[2][-300:]
            kind = Accident if status["accident"] else ProgramFailed
            said = f": {last_words}" if last_words else ""
            raise kind(f"the program {status['problem']}{said} (see {folder})")
        return _read_result(folder / (self.output or supervisor.STDOUT))

    def stop(self, name: str) -> None:
        """Ends the call `name` if it is running, on any machine that shares the folder."""
        with suppress(OSError):
            if not (self.folder / name / supervisor.STATUS).exists():
                (self.folder / name / supervisor.STOP).touch()

    def _supervise(self, job: dict[str, Any], name: str) -> dict[str, Any]:
        with subprocess.Popen(
            [sys.executable, "-P", supervisor.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as process:
            try:
                _, complaint = process.communicate(json.dumps(job).encode())
            except KeyboardInterrupt:
                self.stop(name)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(3 * supervisor.GRACE)
                raise
        if process.returncode:
            last_line = complaint.decode(errors="replace").strip().rpartition("\n")[2]
            raise OSError(last_line or "its supervisor was killed")
        return supervisor.read_status(self.folder / name)

    def _fill(self, text: str, inputs: Mapping[str, float]) -> str:
        values = {"here": str(self.directory), "python": sys.executable, **inputs}
        return _placeholders(list(values)).sub(
            lambda match: format(values[match["name"]], match["format"] or ""), text
        )

    def _anchored(self, command: list[str]) -> list[str]:
        """`command` with its program and script made absolute, since it runs in another folder."""
        own_files = {INPUTS_FILE, self.output, *self._templates}
        script = next((i for i, word in enumerate(command) if i and word[:1] != "-"), 0)
        for index in {0, script}:
            path = self.directory / command[index]
            if os.path.normpath(command[index]) not in own_files and os.path.isfile(path):
                command[index] = str(path)
        return command


def _placeholders(names: Sequence[str]) -> re.Pattern[str]:
    # `${name}` belongs to shell scripts.
    choices = "|".join(map(re.escape, names))
    return re.compile(rf"(?<!\$)\{{(?P<name>{choices})(?::(?P<format>[^{{}}\s]*))?\}}")


def _read_template(path: Path) -> dict[str, str]:
    if not path.is_file():
        raise ValueError(f"`template` names {path}, which is not a file.")
    if path.stat().st_size > MAX_TEMPLATE_BYTES:
        raise ValueError(f"`template` is larger than the limit of {MAX_TEMPLATE_BYTES >> 20} MB.")
    # Bytes that are not UTF-8, in comments say, reach the program as they were.
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    return {path.name.removesuffix(".template"): text}


def _tail(path: Path) -> str:
    with open(path, "rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        return file.read().decode("utf-8-sig", errors="replace").strip()


def _read_result(path: Path) -> Any:
    if not path.is_file():
        raise ProgramFailed(f"the program did not write {path}")
    text = _tail(path)
    last_line = text.rpartition("\n")[2]
    with suppress(ValueError):
        return float(re.sub("[dD]", "e", last_line))  # Fortran writes 1.5D+03.
    for start in reversed(list(re.finditer(r"^[ \t]*[{\[]", text, re.MULTILINE))[-1000:]):
        with suppress(ValueError):
            return json.loads(text[start.start() :])
    raise ProgramFailed(f"{path} must end with a number or a JSON object, not {last_line[-80:]!r}")
