"""An external program as a simulator."""

import hashlib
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
from difflib import get_close_matches
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from botorch_rbi.simulators import supervisor
from botorch_rbi.simulators.outcome import Accident, variance_name
from botorch_rbi.simulators.printout import read_printout

INPUTS_FILE = "inputs.json"
MAX_TEMPLATE_BYTES = 100 * 2**20
# Only the end of a log is searched for the result.
_RESULT_BYTES = 100 * 2**20


class ProgramFailed(Exception):
    """The program crashed, ran out of time, or left no result."""


class Program:
    """A simulator that runs a command, without a shell, in a new folder for each call.

    An input `w` goes in through the placeholder `{w}` (or `{w:12.5e}`) in the command or the
    template, or through `inputs.json` in the call's folder. `{here}` stands for `directory`, and
    `{python}` for the running interpreter. All other braces stay as they are. The outputs are read
    by name from what the program prints, or from the file `output`: from `name = value` lines or a
    JSON object. Where none is named, the text must end with the result.

    Args:
        command: The program and its arguments. The program, and a script that is its first
            argument, may be given relative to `directory`.
        template: A text file that is copied to the call's folder with its placeholders filled in,
            under its own name less a final `.template`.
        output: The file in the call's folder that holds the result, if it is not printed.
        timeout: Seconds after which the program and its children are ended, as a failure.
            Time in Slurm's queue does not count.
        folder: Where the calls' folders are kept.
        directory: What relative paths start from; by default the current directory.
        patterns: For outputs that are printed in another way, a regular expression whose one
            group is the number. The last match counts.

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
        patterns: Mapping[str, str | re.Pattern[str]] | None = None,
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
        self.patterns = _compiled(patterns or {})
        self.timeout = None if timeout is None else float(timeout)
        self._templates = {} if template is None else _read_template(self.directory / template)
        self.command = self._anchored([os.fspath(word) for word in command])

    def __repr__(self) -> str:
        return f"Program({self.command})"

    def __call__(self, /, **inputs: float) -> Any:
        """Runs the program once, and returns the number or the mapping that it reported."""
        return self.call(inputs, uuid.uuid4().hex[:12])

    def check(self, input_names: Sequence[str], output_names: Sequence[str] = ()) -> None:
        """Refuses a program that cannot be found, or that some of the inputs would not reach.

        Constants count as inputs. A pattern under nearly the name of an output is taken for a slip.
        """
        samples = dict.fromkeys(input_names, 1)
        executable = self._fill(self.command[0], samples)
        if shutil.which(executable) is None:
            raise ValueError(f"`command` starts with {executable!r}, which is not an executable.")
        unmatched = [name for name in output_names if name not in self.patterns]
        for name in self.patterns.keys() - {*output_names, *map(variance_name, output_names)}:
            if meant := get_close_matches(name, unmatched, cutoff=0.8):
                raise ValueError(f"`patterns` names {name!r}, but the output is {meant[0]!r}.")
        text = "\n".join([*self.command, *self._templates.values()])
        used = {match["name"] for match in _placeholders(input_names).finditer(text)}
        unused = [name for name in input_names if name not in used]
        if unused and (used or self._templates) and INPUTS_FILE not in text:
            raise ValueError(
                f"`command` and `template` (read as UTF-8) have no placeholder {{{unused[0]}}}, "
                f"so the program would never see {unused}."
            )
        try:
            self._fill(text, samples)
        except ValueError as error:
            raise ValueError(f"`command` or `template` has a bad placeholder: {error}") from None

    def call(self, inputs: Mapping[str, float], name: str, output_names: Sequence[str] = ()) -> Any:
        """The result of the call `name`, which is run only if this program has not run it before.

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
            job["fingerprint"] = self._fingerprint(job)
            status = self._supervise(job, name)
        except OSError as error:
            raise Accident(f"the program could not be run: {error}") from None
        if status["problem"]:
            last_words = _tail(folder / supervisor.STDERR, 2**12).rpartition("\n")[2][-300:]
            kind = Accident if status["accident"] else ProgramFailed
            said = f": {last_words}" if last_words else ""
            raise kind(f"the program {status['problem']}{said} (see {folder})")
        path = folder / (self.output or supervisor.STDOUT)
        if not path.is_file():
            raise ProgramFailed(f"the program did not write {path}")
        try:
            return read_printout(_tail(path, _RESULT_BYTES), output_names, self.patterns, inputs)
        except ValueError as error:
            raise ProgramFailed(f"{path} {error}") from None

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
            supervisor.end_orphans(self.folder / name, process.pid)
            last_line = complaint.decode(errors="replace").strip().rpartition("\n")[2]
            raise OSError(last_line or "its supervisor was killed")
        return supervisor.read_status(self.folder / name)

    def _fingerprint(self, job: dict[str, Any]) -> str:
        """Changes with the command, the template, and the user's own program or script.

        It survives a move of `directory`, and another interpreter.
        """
        digest = hashlib.sha256()
        for text in [*job["command"], *job["files"].values()]:
            portable = text.replace(sys.executable, "").replace(str(self.directory), "")
            digest.update(json.dumps(portable).encode())
        for index in _program_and_script(job["command"]):
            word = job["command"][index]
            if word != sys.executable and os.path.isabs(word) and os.path.isfile(word):
                with suppress(PermissionError), open(word, "rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def _fill(self, text: str, inputs: Mapping[str, float]) -> str:
        values = {"here": str(self.directory), "python": sys.executable, **inputs}
        return _placeholders(list(values)).sub(
            lambda match: format(values[match["name"]], match["format"] or ""), text
        )

    def _anchored(self, command: list[str]) -> list[str]:
        """`command` with its program and script made absolute, since it runs in another folder."""
        own_files = {INPUTS_FILE, self.output, *self._templates}
        for index in _program_and_script(command):
            path = self.directory / command[index]
            if os.path.normpath(command[index]) not in own_files and os.path.isfile(path):
                command[index] = str(path)
        return command


def _program_and_script(command: Sequence[str]) -> list[int]:
    return [0, *[i for i, word in enumerate(command) if i and word[:1] != "-"][:1]]


def _compiled(patterns: Any) -> dict[str, re.Pattern[str]]:
    if not isinstance(patterns, Mapping):
        raise ValueError(f"`patterns` must map outputs to regular expressions, not {patterns!r}.")
    compiled = {}
    for name, pattern in patterns.items():
        try:
            compiled[name] = re.compile(pattern, re.MULTILINE if isinstance(pattern, str) else 0)
        except (re.error, TypeError) as error:
            raise ValueError(f"`patterns` of {name!r} is no regular expression: {error}.") from None
        if compiled[name].groups != 1:
            raise ValueError(
                f"`patterns` of {name!r} must have one group, around the number, "
                rf"as in '{name} is (\S+)'."
            )
    return compiled


def _placeholders(names: Sequence[str]) -> re.Pattern[str]:
    # `${name}` belongs to shell scripts.
    choices = "|".join(map(re.escape, names))
    return re.compile(rf"(?<!\$)\{{(?P<name>{choices})(?::(?P<format>[^{{}}\s]*))?\}}")


def _read_template(path: Path) -> dict[str, str]:
    if not path.is_file():
        raise ValueError(f"`template` names {path}, which is not a file.")
    if path.stat().st_size > MAX_TEMPLATE_BYTES:
        raise ValueError(f"`template` is larger than the limit of {MAX_TEMPLATE_BYTES >> 20} MB.")
    # Line ends, and bytes that are not UTF-8, reach the program as they were.
    text = path.read_bytes().decode("utf-8-sig", errors="surrogateescape")
    return {path.name.removesuffix(".template"): text}


def _tail(path: Path, size: int) -> str:
    with open(path, "rb") as file:
        file.seek(max(0, path.stat().st_size - size))
        return file.read().decode("utf-8-sig", errors="replace").strip()
