"""One self-contained HTML page on a study."""

import base64
import io
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from torch import Tensor

from botorch_rbi.acquisition.reliability import qReliabilitySUR
from botorch_rbi.estimate.reliable_set import SetEstimate
from botorch_rbi.estimate.review import Review
from botorch_rbi.estimate.summary import alike, percent
from botorch_rbi.plots import (
    plot_criterion,
    plot_evaluations,
    plot_expected_error,
    plot_predictions,
    plot_price,
    plot_reliability,
    plot_review,
    plot_set,
)
from botorch_rbi.plots.panels import MOST_SHOWN, new_axes
from botorch_rbi.plots.review import review_axes
from botorch_rbi.plots.slices import anchor, telling_design, weightiest
from botorch_rbi.problem.cost import Cost
from botorch_rbi.study.predictions import prediction_summary, wild_summary
from botorch_rbi.study.rows import select, tally
from botorch_rbi.study.study import Study, check_study

# More design variables than this make a wall of panels.
_MOST_PAIRED = 4
# Past so many design variables times outputs times results, a report is brief.
_LARGE = 1500


class Headline(NamedTuple):
    """A figure at the top of the page."""

    label: str
    value: str
    remark: str


class Section(NamedTuple):
    """A heading, how to read the pictures below it, those as `data:` addresses, and a table."""

    heading: str
    text: str
    pictures: list[str]
    table: str = ""


def report_page(study: Study, title: str = "Study", design: Any = None, full: bool = False) -> str:
    """The HTML of a page with a study's problem, reliable set, plots and every row.

    The page holds no script and loads nothing, so it can be mailed or archived.

    Args:
        study: The study, which is left as it was.
        title: The page's heading.
        design: The design to review. By default it is the cheapest sure one if the study has a
            cost, and otherwise the one with the widest margin.
        full: Whether a large study, too, gets precise volumes and the two slowest plots.
    """
    check_study(study)
    rows, problem = study.rows, study.problem
    wild = wild_summary(study)
    estimate = study.estimate() if len(study.X) - len(wild) > 1 else None
    brief = not full and len(problem.design_names) * study.Y.numel() > _LARGE
    headlines, sections = list[Headline](), list[Section]()
    with warnings.catch_warnings():
        # The browser draws the text, so it does no harm that matplotlib's font lacks a letter.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        if estimate is not None:
            counted = estimate.coarse() if brief else estimate
            cheapest = estimate.minimize(study.cost) if study.cost else None
            heading, design = _reviewed(design, cheapest, counted)
            review = estimate.review(design)
            headlines = _headlines(study, counted, cheapest, review)
            sections = list(_findings(study, estimate, heading, review))
            sections += [] if brief else _course(study, estimate)
        if select(rows, "done", "failed", "pending"):
            sections.append(_evaluations(study))
    reported = (name for row in rows for name in row.outputs)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    return environment.get_template("page.html").render(
        title=title,
        problem=problem,
        tally=tally(rows),
        headlines=headlines,
        is_empty=estimate and problem.design_names and cheapest is None and not counted.volume(),
        estimate=estimate and counted,
        brief=brief,
        sections=sections,
        reasons=Counter(row.reason for row in select(rows, "failed")).most_common(10),
        outputs=list(dict.fromkeys([*problem.output_names, *reported])),
        wild=wild,
        rows=rows,
    )


def _reviewed(given: Any, cheapest: Tensor | None, estimate: SetEstimate) -> tuple[str, Any]:
    """The heading of the review, and its design."""
    if not estimate.problem.design_names:
        return "The failure probability", given
    if given is not None:
        return "Review of the design", given
    if cheapest is not None:
        return "The chosen design", cheapest
    return "The design with the widest margin", estimate.nearest()


def _headlines(
    study: Study, estimate: SetEstimate, cheapest: Tensor | None, review: Review
) -> list[Headline]:
    """The answer to what the study aimed at."""
    if not study.problem.design_names:
        interval = "95% interval {:.3g} to {:.3g}".format(*review.interval)
        return [Headline("Failure probability", f"{review.failure_probability:.3g}", interval)]
    if cheapest is not None:
        least = float(Cost(study.cost, study.problem)(cheapest[None]))
        return [
            Headline("Least cost", f"{least:.6g}", "of a design that is 95% sure to be reliable")
        ]
    headlines = [Headline("Least cost", "none yet", "no design is 95% sure")] * bool(study.cost)
    if estimate.volume():
        size, low, high = alike(estimate.volume(), *estimate.volume_interval())
        error = percent(estimate.relative_error())
        headlines += [
            Headline("Reliable set", size, f"of the design box; 95% interval {low} to {high}"),
            Headline("Expected error", error, "of the set's volume is misclassified"),
        ]
    return headlines


def _findings(
    study: Study, estimate: SetEstimate, heading: str, review: Review
) -> Iterator[Section]:
    problem, cost = study.problem, study.cost
    yield Section(
        heading,
        "β is the reliability index. An input's share of the blame says how much of the "
        "margin's spread it causes where failure is likeliest.",
        [_picture(plot_review(review, review_axes(review, Figure)))],
        str(review),
    )
    if cost:
        yield Section(
            "The price of reliability",
            "The least cost if more or less reliability were required, from the calls so far.",
            [_picture(plot_price(estimate, _axes(1), cost=cost))],
        )
    if problem.design_names:
        yield from _the_set(estimate.coarse(), review.design if cost else None)
    yield Section(
        "Check of the surrogate",
        prediction_summary(study),
        [_picture(plot_predictions(study, _axes(1), output=name)) for name in problem.output_names],
    )


def _course(study: Study, estimate: SetEstimate) -> Iterator[Section]:
    yield Section(
        "Progress",
        "The error that the estimate expected of itself, as results came in.",
        [_picture(plot_expected_error(study, _axes(1), checks=5, relative=True))],
    )
    criterion = qReliabilitySUR(
        estimate.model, study.problem, cost=study.cost, X_pending=study.X_pending
    )
    yield Section(
        "Where another call would help",
        "How much a call at each point is expected to reduce the uncertainty that is left.",
        [_picture(plot_criterion(criterion, _axes(2)))],
    )


def _the_set(estimate: SetEstimate, design: Any) -> Iterator[Section]:
    names = estimate.problem.design_names
    at = anchor(design, names, lambda: telling_design(estimate))
    shown = list(names) if len(names) <= _MOST_PAIRED else weightiest(estimate, at, 3)
    remark = f" It shows the {len(shown)} of {len(names)} design variables that matter most here."
    yield Section(
        "The reliable set",
        "A design is reliable if the event holds with at least the required probability α. "
        "The plot shows how sure the surrogate is of that, from 0 (surely not) to 1 (surely)."
        + remark
        * (len(shown) < len(names)),
        [_picture(plot_set(estimate, _axes(len(shown)), variables=shown, at=at))],
    )
    yield Section(
        "Reliability",
        "The probability τ that the event holds, as one design variable changes. "
        "Where the band crosses α, the class of a design is still open.",
        [_picture(plot_reliability(estimate, _axes(1), variable=name, at=at)) for name in shown],
    )


def _evaluations(study: Study) -> Section:
    names = study.problem.input_names
    shown = names if len(names) <= MOST_SHOWN else names[:_MOST_PAIRED]
    remark = f" It shows the first {len(shown)} of {len(names)} inputs."
    return Section(
        "Where the simulator was called",
        "Each call appears once in every panel." + remark * (len(shown) < len(names)),
        [_picture(plot_evaluations(study, _axes(len(shown)), variables=shown))],
    )


def _axes(num_variables: int) -> Any:
    return new_axes(num_variables, Figure)


def _picture(axes: Any) -> str:
    buffer = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "report"}):
        figure = np.ravel(axes)[0].figure
        # With its layout engine still on, a figure would be drawn twice.
        figure.get_layout_engine().execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
