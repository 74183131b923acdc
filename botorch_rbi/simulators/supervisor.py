"""Watches over one call of an external program, as a process of its own.

It outlives the process that started it, so the timeout still holds and the exit status is still
written when that process is killed. A second supervisor of the same call waits for the first and
then leaves its result alone, which is all that resuming needs.

The job comes as JSON on standard input. This file is run as a script and imports nothing from the
package, so that it starts in milliseconds.
"""

import json
import os
import signal
import subprocess
import sys
import time
import zlib
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

STATUS, STOP, STDOUT, STDERR = "exit.json", "STOP", "stdout.log", "stderr.log"
# How long a program gets to return its licence and tidy up before it is killed, in seconds.
GRACE = 1.0
# A call that gets SIGKILL so many times is taken to exhaust the memory, which is a failure.
_FATAL_KILLS = 3


def read_status(folder: Path) -> dict[str, Any]:
    """How the call in `folder` ended. It is empty if the call has not ended."""
    return json.loads((folder / STATUS).read_text()) if (folder / STATUS).exists() else {}


def supervise(job: dict[str, Any]) -> None:
    import fcntl  # Not on Windows, where the rest of the package must still load.

    folder = Path(job["folder"])
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(folder.parent / ".lock", "w") as lock:
        # Each call locks one byte of a file that they all share.
        fcntl.lockf(lock, fcntl.LOCK_EX, 1, zlib.crc32(os.fsencode(folder.name)) >> 1)
        last = read_status(folder)
        if last and not last["accident"]:
            return
        if folder.exists():
            earlier = (folder.with_name(f"{folder.name}-attempt-{n}") for n in count(1))
            folder.rename(next(path for path in earlier if not path.exists()))
        folder.mkdir()
        for name, text in job["files"].items():
            (folder / name).write_text(text, encoding="utf-8", errors="surrogateescape")
        status = {"command": job["command"], **_run(job, folder, last.get("kills", 0))}
        with open(folder / f"{STATUS}.part", "w") as file:
            json.dump(status, file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, folder / STATUS)


def _run(job: dict[str, Any], folder: Path, kills: int) -> dict[str, Any]:
    # A scheduler's SIGTERM must not leave the program running with nobody to time it.
    signal.signal(signal.SIGTERM, lambda *_: (folder / STOP).touch())
    deadline = time.monotonic() + (job["timeout"] or float("inf"))
    with open(folder / STDOUT, "wb") as out, open(folder / STDERR, "wb") as err:
        program = subprocess.Popen(
            job["command"],
            cwd=folder,
            env={**os.environ, "PWD": str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
    while program.poll() is None:
        if (folder / STOP).exists():
            _end(program)
            return {"problem": "was stopped", "accident": True}
        if time.monotonic() > deadline:
            _end(program)
            return {"problem": f"hit its timeout of {job['timeout']:g} s", "accident": False}
        with suppress(subprocess.TimeoutExpired):
            program.wait(0.1)
    return _verdict(program.returncode, kills)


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


def _end(program: subprocess.Popen[bytes]) -> None:
    import psutil

    # The process group holds orphans; the tree holds children that left the group, as MPI's do.
    family = psutil.Process().children(recursive=True)
    for ending in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(program.pid, ending)
        for process in family:
            with suppress(psutil.Error):
                process.send_signal(ending)
        with suppress(subprocess.TimeoutExpired):
            program.wait(GRACE)


if __name__ == "__main__":
    supervise(json.load(sys.stdin))
