"""Watches over one call of an external program, as a process of its own.

It outlives the process that started it, so the timeout still holds and the exit status is still
written when that process is killed. A second supervisor of the same call waits for the first and
then leaves its result alone, which is all that resuming needs. If the program has been changed, or
the first supervisor has died, the second ends what is left of the call and runs it again.

The job comes as JSON on standard input. This file is run as a script and imports nothing from the
package, so that it starts in milliseconds.
"""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
import zlib
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

STATUS, STOP, STDOUT, STDERR = "exit.json", "STOP", "stdout.log", "stderr.log"
_START = "start.json"
# How long a program gets to return its licence and tidy up before it is killed, in seconds.
GRACE = 1.0
# A call that gets SIGKILL so many times is taken to exhaust the memory, which is a failure.
_FATAL_KILLS = 3
# Without these, `srun` reports Slurm's own errors with the exit code 1, as a solver might.
_SLURM_EXIT_CODES = ("SLURM_EXIT_ERROR", "SLURM_EXIT_IMMEDIATE")
# What `srun` and `salloc` say when a job or a step starts to wait, and when it stops.
_SLURM_QUEUE = re.compile(
    rb"^(?:srun|salloc): (?:(?P<waits>job \d+ queued and waiting|Waiting for resource"
    rb"|Job \S+ step creation (?:temporarily|still) disabled)"
    rb"|job \d+ has been allocated|Nodes \S+ are ready|Step created)",
    re.MULTILINE,
)


def read_status(folder: Path) -> dict[str, Any]:
    """How the call in `folder` ended. It is empty if the call has not ended."""
    return _read(folder / STATUS)


def supervise(job: dict[str, Any]) -> None:
    import fcntl  # Not on Windows, where the rest of the package must still load.

    folder = Path(job["folder"])
    folder.parent.mkdir(parents=True, exist_ok=True)
    start = _read(folder / _START)
    if start and start["fingerprint"] != job["fingerprint"] and not read_status(folder):
        (folder / STOP).touch()
    with open(folder.parent / ".lock", "w") as lock:
        # Each call locks one byte of a file that they all share.
        fcntl.lockf(lock, fcntl.LOCK_EX, 1, zlib.crc32(os.fsencode(folder.name)) >> 1)
        end_orphans(folder)
        last = read_status(folder) if _is_same_job(job, folder) else {}
        if last and not last["accident"]:
            return
        if folder.exists():
            earlier = (folder.with_name(f"{folder.name}-attempt-{n}") for n in count(1))
            folder.rename(next(path for path in earlier if not path.exists()))
        folder.mkdir()
        for name, text in job["files"].items():
            (folder / name).write_bytes(text.encode(errors="surrogateescape"))
        status = _run(job, folder, last.get("kills", 0))
        _write(folder / STATUS, {"command": job["command"], **status})


def end_orphans(folder: Path, supervisor: int | None = None) -> None:
    """Ends the processes on this machine that a dead supervisor, or the one given, left behind."""
    start = _read(folder / _START)
    if not start or read_status(folder) or start["host"] != socket.gethostname():
        return
    if supervisor not in (None, start["supervisor"]):
        return
    import psutil

    family, is_ours = [], False
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if os.getsid(process.pid) == start["program"]:
                family += [process, *process.children(recursive=True)]
                # The system reuses ids, so the session has to show that it is this call's.
                is_ours |= abs(process.create_time() - start["time"]) < 2
                is_ours |= Path(process.cwd()).is_relative_to(folder.resolve())
    if is_ours:
        _end(start["program"], family)


def _is_same_job(job: dict[str, Any], folder: Path) -> bool:
    start, status = _read(folder / _START), read_status(folder)
    if not start:  # Version 0.1 noted the command alone.
        return status.get("command") == job["command"]
    has_other_timeout = status.get("timeout", job["timeout"]) != job["timeout"]
    return start["fingerprint"] == job["fingerprint"] and not has_other_timeout


def _run(job: dict[str, Any], folder: Path, kills: int) -> dict[str, Any]:
    # A scheduler's SIGTERM must not leave the program running with nobody to time it.
    signal.signal(signal.SIGTERM, lambda *_: (folder / STOP).touch())
    slurm = dict.fromkeys(_SLURM_EXIT_CODES, str(os.EX_TEMPFAIL))
    with open(folder / STDOUT, "wb") as out, open(folder / STDERR, "wb") as err:
        program = subprocess.Popen(
            job["command"],
            cwd=folder,
            env={**os.environ, **slurm, "PWD": str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
    start = {"host": socket.gethostname(), "supervisor": os.getpid(), "program": program.pid}
    try:
        _write(folder / _START, {**start, "time": time.time(), "fingerprint": job["fingerprint"]})
        return _wait(program, folder, job["timeout"]) or _verdict(program.returncode, kills)
    finally:
        if program.poll() is None:
            import psutil

            _end(program.pid, psutil.Process().children(recursive=True))


def _wait(
    program: subprocess.Popen[bytes], folder: Path, timeout: float | None
) -> dict[str, Any] | None:
    """Waits for the program to end, or for a reason to end it, which is returned."""
    running_time, clock, is_queued, unread = 0.0, time.monotonic(), False, b""
    with open(folder / STDERR, "rb") as log:
        while program.poll() is None:
            lines, _, unread = (unread[-200:] + log.read()).rpartition(b"\n")
            for message in _SLURM_QUEUE.finditer(lines):
                is_queued = bool(message["waits"])
            last, clock = clock, time.monotonic()
            running_time += 0.0 if is_queued else clock - last
            if (folder / STOP).exists():
                return {"problem": "was stopped", "accident": True}
            if timeout and running_time > timeout:
                problem = f"hit its timeout of {timeout:g} s"
                return {"problem": problem, "accident": False, "timeout": timeout}
            with suppress(subprocess.TimeoutExpired):
                program.wait(0.1)
    return None


def _verdict(code: int, kills: int) -> dict[str, Any]:
    if code == 0:
        return {"problem": None, "accident": False}
    problem = f"ended with exit code {code}"
    if code < 0:
        problem = f"was ended by signal {-code} ({signal.strsignal(-code)})"
    # Wrapper scripts and schedulers report a signal as 128 plus its number.
    ending = -code if code < 0 else code - 128
    if ending == signal.SIGKILL:
        return {"problem": problem, "accident": kills + 1 < _FATAL_KILLS, "kills": kills + 1}
    # These come from a person, a scheduler or a limit of the system, not from the inputs.
    from_outside = ending in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGXFSZ)
    return {"problem": problem, "accident": from_outside or code == os.EX_TEMPFAIL}


def _end(group: int, family: list[Any]) -> None:
    import psutil

    # The process group holds orphans; the family holds children that left the group, as MPI's do.
    for ending in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, ending)
        for process in family:
            with suppress(psutil.Error):
                process.send_signal(ending)
        psutil.wait_procs(family, GRACE)


def _read(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_text())
    except FileNotFoundError:
        return {}


def _write(path: Path, record: dict[str, Any]) -> None:
    with open(f"{path}.part", "w") as file:
        json.dump(record, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(file.name, path)


if __name__ == "__main__":
    supervise(json.load(sys.stdin))
