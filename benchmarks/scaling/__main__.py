"""CPU time and memory at two sizes: `python -m benchmarks.scaling`. Needs Linux."""

import argparse
import ctypes
import tempfile
from collections.abc import Callable
from contextlib import chdir
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from benchmarks.scaling import calibration, commands, inversion
from botorch_rbi.benchmarks.timing import timed

PARTS = {
    "points": inversion.points,
    "plots": inversion.plots,
    "other": inversion.other_sizes,
    "ax": inversion.ax,
    "commands": commands.commands,
    "calibration": calibration.calibration,
}


def cost(job: Callable[[], Any]) -> tuple[float, float]:
    """The CPU seconds and the added peak megabytes of a job, or of the command that it runs.

    It runs in a forked process, so that it leaves no cache or peak behind for the next.
    """

    def measure() -> None:
        # Memory that the parent freed but kept would serve the job unseen.
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before = _peak_kilobytes()
        seconds, result = timed(job)
        added = _peak_kilobytes() - before
        sender.send(result if isinstance(result, commands.Usage) else (seconds, added / 1e3))

    context = get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=measure)
    process.start()
    sender.close()
    process.join()
    return receiver.recv()


def _peak_kilobytes() -> int:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def main() -> None:
    """Prints a Markdown table for each part named on the command line, or for all."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--only", default="", help="run the jobs whose name holds this text")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder, chdir(folder):
        for part in arguments.parts:
            usual, large = PARTS[part](1), PARTS[part](10)
            print(f"\n| {part} | Usual, s | Ten times, s | Usual, MB | Ten times, MB |")
            print("|---" + "|--:" * 4 + "|", flush=True)
            for name in (name for name in usual if arguments.only in name):
                (a, a_memory), (b, b_memory) = cost(usual[name]), cost(large[name])
                times = f"{a:.2f} | {b:.2f}"
                print(f"| {name} | {times} | {a_memory:.0f} | {b_memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()
