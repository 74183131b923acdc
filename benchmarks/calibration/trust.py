"""Are all modes found, and does the check of fit see the tails?"""

from collections.abc import Callable

import numpy as np
from scipy import stats

from benchmarks.calibration.problems import quietly_calibrate
from botorch_rbi.calibration import Posterior, independent_inputs
from botorch_rbi.calibration.check import SIGNIFICANCE
from botorch_rbi.calibration.examples import spring_mass, uniform_priors

SAMPLES: dict[str, Callable[[np.random.Generator], np.ndarray]] = {
    "50 rows, one at 20 sd": lambda rng: np.append(rng.normal(size=49), 20),
    "50 Gumbel rows": lambda rng: rng.gumbel(size=50),
    "100 rows of t3": lambda rng: rng.standard_t(3, size=100),
    "10 normal rows": lambda rng: rng.normal(size=10),
    "50 normal rows": lambda rng: rng.normal(size=50),
    "100 normal rows": lambda rng: rng.normal(size=100),
}


def with_wide_priors(top: float, seed: int) -> Posterior:
    """Spring–mass with μ ~ U(0, top) and σ ~ U(0, top / 10), which let in a second mode."""
    example = spring_mass()
    ranges = {name: (0, top if name.startswith("mu") else top / 10) for name in example.priors}
    problem = (example.inputs, example.observe(100), uniform_priors(**ranges))
    return quietly_calibrate(*problem, **example.options, seed=seed)


def fit_normal(observed: np.ndarray, seed: int = 0) -> Posterior:
    priors = uniform_priors(mean=(-10, 10), sd=(0.01, 10))
    normal = independent_inputs({"y": ("normal", "mean", "sd")}, priors)
    return quietly_calibrate(normal, observed, priors, seed=seed)


def report_modes(num_seeds: int) -> None:
    """The probability of the mode near (4, 5, 6), which is 0.76 in the exact posterior."""
    for top in (20, 100):
        runs = [with_wide_priors(top, seed) for seed in range(num_seeds)]
        weights = " ".join(f"{(run.samples[:, 0] < 7).double().mean():.2f}" for run in runs)
        print(f"U(0, {top}): {weights}; {sum(run.converged for run in runs)} converged", flush=True)


def report_tails(num_data_sets: int) -> None:
    """How many fits of one normal are flagged."""
    print(f"{'of ' + str(num_data_sets):<24}flagged  rows named  Shapiro–Wilk")
    for name, draw in SAMPLES.items():
        samples = [draw(np.random.default_rng(seed)) for seed in range(num_data_sets)]
        runs = [fit_normal(sample, seed) for seed, sample in enumerate(samples)]
        flagged = sum(run.fit_p_value < SIGNIFICANCE for run in runs)
        named = sum(bool(run.outliers) for run in runs)
        peer = sum(stats.shapiro(sample).pvalue < SIGNIFICANCE for sample in samples)
        print(f"{name:<24}{flagged:7}{named:12}{peer:14}", flush=True)
