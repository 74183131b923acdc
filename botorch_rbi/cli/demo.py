"""The command `demo`: a whole study of a cantilever beam, whose exact answer is known."""

import argparse
from pathlib import Path
from typing import Any


def register(subparsers: Any) -> None:
    summary = "find the reliable cross-sections of a cantilever beam, and draw them"
    parser = subparsers.add_parser("demo", help=summary, description=summary)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("reliable_set.png"),
        help="the picture: PNG, SVG or PDF (default: reliable_set.png)",
    )
    parser.set_defaults(handler=demo)


def demo(arguments: argparse.Namespace) -> None:
    picture = arguments.output
    if picture.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--output must end in .png, .svg or .pdf, not {picture.name!r}.")
    if not picture.parent.is_dir():
        raise ValueError(f"--output: there is no folder {picture.parent}.")
    print("Which widths w and thicknesses t make a cantilever beam reliable?\n", flush=True)

    from matplotlib.figure import Figure

    from botorch_rbi._utils.sampling import uniforms
    from botorch_rbi.benchmarks.problems import PROBLEMS
    from botorch_rbi.plots import plot_evaluations, plot_set
    from botorch_rbi.study.study import Study

    beam = PROBLEMS["cantilever"]
    print(beam.problem, end="\n\n", flush=True)
    study = Study(beam.problem).run(beam.simulator, beam.calls)
    estimate = study.estimate()
    designs = beam.problem.design_box.from_uniform(uniforms(2**16, 2, seed=0))
    exact_volume = (beam.reliability(designs) >= beam.problem.alpha).double().mean()
    print(
        f"\nAfter {len(study.X)} calls, the reliable set is {estimate.volume():.1%} of the design "
        f"box (exact: {exact_volume:.1%}).\n"
        f"Against the exact answer, {beam.error(estimate):.2%} of the box is misclassified "
        f"(the estimate expects {estimate.expected_error():.2%})."
    )

    figure = Figure(figsize=(10, 4.4), layout="constrained")
    left, right = figure.subplots(1, 2, gridspec_kw={"wspace": 0.08})
    plot_set(estimate, left, truth=beam.reliability)
    plot_evaluations(study, right, variables=beam.problem.design_names)
    left.set_title(f"Designs with {str(beam.problem).splitlines()[0]}")
    right.set_title(f"The {len(study.X)} simulator calls")
    figure.savefig(picture, dpi=120)
    print(f"Wrote {picture}.")
