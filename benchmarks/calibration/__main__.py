"""The command line of the calibration benchmarks. Each runs on one thread."""

import argparse
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from benchmarks.calibration import coverage, emulation, neural, peer, speed, studies, trust


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.calibration")
    commands = parser.add_subparsers(required=True)

    names = [*coverage.PROBLEMS, coverage.WRONG_MODEL]
    command = commands.add_parser("coverage", help="coverage, width and the check of fit")
    command.add_argument("folder", type=Path, help="keeps the results, so that a run can resume")
    command.add_argument("--problems", nargs="+", choices=names, default=names)
    command.add_argument("--data-sets", type=int, default=40, help="a quarter at n = 1,000")
    command.set_defaults(run=lambda a: coverage.report(a.problems, a.data_sets, a.folder))

    command = commands.add_parser("modes", help="the weight of a mode under wide priors")
    command.add_argument("--seeds", type=int, default=10)
    command.set_defaults(run=lambda a: trust.report_modes(a.seeds))

    command = commands.add_parser("tails", help="the check of fit beside Shapiro and Wilk's test")
    command.add_argument("--data-sets", type=int, default=40)
    command.set_defaults(run=lambda a: trust.report_tails(a.data_sets))

    command = commands.add_parser("distances", help="the distances beside numpy")
    command.add_argument("--device", default="cpu")
    command.set_defaults(run=lambda a: speed.report_distances(a.device))

    command = commands.add_parser("overhead", help="the time of calibrate, in yardsticks")
    command.set_defaults(run=lambda a: speed.report_calibrate())

    command = commands.add_parser("pyabc", help="calibrate beside pyABC, which must be installed")
    command.add_argument("--limit", type=float, default=300, help="seconds that pyABC may take")
    command.set_defaults(run=lambda a: peer.report(a.limit))

    command = commands.add_parser("sbi", help="calibrate beside sbi, which must be installed")
    command.add_argument("--problems", nargs="+", choices=list("ABCDEFG"), default=list("BCF"))
    command.add_argument("--data-sets", type=int, default=5)
    command.add_argument("--rows", type=int, default=10_000, help="simulations to train on")
    command.set_defaults(run=lambda a: neural.report(a.problems, a.data_sets, a.rows))

    command = commands.add_parser("emulator", help="an emulated run beside the full one")
    command.add_argument("--data-sets", type=int, default=10)
    command.add_argument("--budget", type=int, default=150)
    command.set_defaults(run=lambda a: emulation.report(a.data_sets, a.budget))

    command = commands.add_parser("nasa", help="two models of NASA's real observations")
    command.add_argument("published", type=Path, help="the folder that holds nasa2014_x1.csv")
    command.set_defaults(run=lambda a: studies.report_nasa(a.published))

    command = commands.add_parser("figures", help="draw the figures of the docs")
    command.add_argument("folder", type=Path)
    command.set_defaults(run=lambda a: studies.draw_figures(a.folder))

    options = parser.parse_args(arguments)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        options.run(options)


if __name__ == "__main__":
    main()
