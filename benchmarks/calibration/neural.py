"""`calibrate` beside sbi's neural likelihood estimator, which also takes independent rows."""

import contextlib
import io
import tempfile
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.calibration.coverage import PROBLEMS, default_run, exact_interval
from botorch_rbi.benchmarks.timing import timed
from botorch_rbi.calibration.model import StochasticModel


def report(names: Sequence[str], num_data_sets: int, num_rows: int) -> None:
    """Print time, width and coverage. The network is trained once for each problem."""
    print("problem  method     training s  s per data set  width  coverage")
    for name in names:
        seeds, truth = range(num_data_sets), np.array(PROBLEMS[name].example.truth)
        exact = np.diff([exact_interval(name, seed) for seed in seeds], axis=1)
        ours = [(run["seconds"], run["interval"]) for run in map(partial(default_run, name), seeds)]
        # sbi prints its progress, and writes logs to the working directory.
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.chdir(folder),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            training, posterior = timed(partial(_trained, name, num_rows))
            theirs = [timed(partial(_interval, posterior, name, seed)) for seed in seeds]
        for method, once, runs in (("calibrate", 0.0, ours), ("sbi", training, theirs)):
            seconds, ends = (np.array(column) for column in zip(*runs, strict=True))
            width = np.median(np.diff(ends, axis=1) / exact)
            coverage = np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1]))
            print(
                f"{name:<9}{method:<11}{once:10.0f}{np.median(seconds):16.1f}{width:7.2f}"
                f"{coverage:10.0%}",
                flush=True,
            )


def _trained(name: str, num_rows: int) -> Any:
    """sbi's defaults, but for a smaller sample from its slice sampler."""
    from sbi.inference import NLE
    from sbi.inference.posteriors.posterior_parameters import MCMCPosteriorParameters
    from sbi.utils import BoxUniform

    torch.manual_seed(0)
    example = PROBLEMS[name].example
    prior = BoxUniform(*torch.tensor([law.support() for law in example.priors.values()]).float().T)
    model = StochasticModel(
        example.inputs, example.response, example.num_uniforms, None, example.observe(1), None
    )
    theta, u = prior.sample((num_rows,)), torch.rand(num_rows, model.dim, dtype=torch.double)
    rows = model.respond(model.paired_inputs(theta.double(), u))
    inference = NLE(prior, show_progress_bars=False)
    inference.append_simulations(theta, rows.float()).train()
    chains = MCMCPosteriorParameters(
        num_chains=10, warmup_steps=30, init_strategy_parameters={"num_candidate_samples": 500}
    )
    return inference.build_posterior(posterior_parameters=chains)


def _interval(posterior: Any, name: str, seed: int) -> list[list[float]]:
    observed = PROBLEMS[name].observe(seed).float()
    samples: Tensor = posterior.sample((400,), x=observed, show_progress_bars=False)
    return samples.quantile(torch.tensor([0.05, 0.95]), dim=0).tolist()
