"""`botorch-rbi benchmark`: strategies side by side on problems with known answers."""

import argparse
import pkgutil
from pathlib import Path
from typing import Any

from botorch_rbi.study.strategies import STRATEGIES


def register(subparsers: Any) -> None:
    """Adds the command."""
    summary = "compare strategies on problems with known answers"
    parser = subparsers.add_parser("benchmark", help=summary, description=summary)
    parser.add_argument(
        "problems",
        nargs="*",
        default=["branin", "double_camel", "hartmann4", "cantilever"],
        metavar="PROBLEM",
        help="default: branin, double_camel, hartmann4 and cantilever; `reported` and `tuning` "
        "are the halves of the outside benchmark",
    )
    parser.add_argument(
        "--strategies",
        nargs="+",
        default=list(STRATEGIES),
        metavar="NAME",
        help=f"{', '.join(STRATEGIES)} (default: all), or your own as module:function",
    )
    parser.add_argument("--runs", type=int, default=10, help="initial designs (default: 10)")
    parser.add_argument("--plain", action="store_true", help="use a plain ARD surrogate")
    parser.add_argument("--workers", type=int, default=1, help="processes (default: 1)")
    parser.add_argument(
        "--published", type=Path, metavar="FOLDER", help="the published initial designs and errors"
    )
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("benchmark_results"),
        metavar="FOLDER",
        help="where results are kept, and resumed from (default: benchmark_results)",
    )
    parser.set_defaults(handler=_benchmark)


def _benchmark(arguments: argparse.Namespace) -> None:
    import torch

    from botorch_rbi.benchmarks.curves import error_figure
    from botorch_rbi.benchmarks.honesty import honesty_table
    from botorch_rbi.benchmarks.inversion import run_benchmark
    from botorch_rbi.benchmarks.results import RESULTS, summary

    try:
        strategies = {s: pkgutil.resolve_name(s) if ":" in s else s for s in arguments.strategies}
    except (ImportError, AttributeError) as error:
        raise ValueError(f"--strategies: {error}") from None
    torch.set_num_threads(1)
    scores = run_benchmark(
        arguments.problems,
        strategies,
        arguments.runs,
        arguments.output,
        arguments.published,
        arguments.plain,
        arguments.workers,
    )
    picture = arguments.output / "errors.png"
    error_figure(scores, arguments.published).savefig(picture, dpi=100)
    wrote = f"Wrote {arguments.output / RESULTS} and {picture}."
    print(*filter(None, [summary(scores), honesty_table(scores), wrote]), sep="\n\n")
