"""Calibration, on the spring–mass problem."""

from functools import partial

from benchmarks.calibration.emulation import solve
from benchmarks.calibration.problems import PROBLEMS
from benchmarks.scaling import Jobs
from benchmarks.scaling.inversion import rendered
from botorch_rbi.calibration import (
    BhattacharyyaDistance,
    Emulator,
    bhattacharyya_distance,
    calibrate,
    euclidean_distance,
    rejection_abc,
    tempered_abc,
    two_step_abc,
)
from botorch_rbi.plots import plot_clouds, plot_marginals


def calibration(scale: int) -> Jobs:
    """100 observations and 1,000 simulated rows, or ten times both."""
    example = PROBLEMS["A"].example
    observed = example.observe(100 * scale, seed=1)
    simulated = example.observe(1_000_000 * scale, seed=2).view(1000, -1, 3)
    problem = (example.inputs, observed, example.priors)
    options = {**example.options, "progress": False}
    rows = {**options, "num_simulations": 1000 * scale}
    gaussian = BhattacharyyaDistance(observed, "gaussian")
    posterior = calibrate(*problem, **options)
    emulator = Emulator(solve, ["k1", "k2", "k3"], example.output_names, budget=150)
    return {
        **{
            f'`bhattacharyya_distance`, 1,000 pairs, `"{method}"`': partial(
                bhattacharyya_distance, observed, simulated, method
            )
            for method in ("axes", "joint", "gaussian")
        },
        "`euclidean_distance`, 1,000 pairs": lambda: euclidean_distance(observed, simulated),
        "`rejection_abc`, 2,000 draws": lambda: rejection_abc(*problem, num_draws=2000, **rows),
        "`tempered_abc`": lambda: tempered_abc(*problem, distance=gaussian, epsilon=0.05, **rows),
        "`two_step_abc`": lambda: two_step_abc(*problem, epsilon=(2e-3, 0.05), bins=5, **rows),
        "`calibrate`": lambda: calibrate(*problem, **options),
        "`calibrate` with an `Emulator`": lambda: calibrate(
            *problem, response=emulator, progress=False
        ),
        "`sample_inputs`, 4,096 or 40,960 rows": lambda: posterior.sample_inputs(4096 * scale),
        "`sample_outputs`, likewise": lambda: posterior.sample_outputs(4096 * scale),
        "`summary` and `interval`": posterior.summary,
        "`plot_marginals`": partial(rendered, plot_marginals, posterior),
        "`plot_clouds`": partial(rendered, plot_clouds, posterior),
    }
