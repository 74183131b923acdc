"""`calibrate` beside pyABC, on the spring–mass problem with the same simulator."""

import logging
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.calibration.coverage import default_run, exact_interval
from benchmarks.calibration.problems import PROBLEMS
from botorch_rbi.calibration import BhattacharyyaDistance


def report(limit: float) -> None:
    """Print the CPU time until the median 90% interval is within twice the exact width."""
    import pyabc

    example, exact = PROBLEMS["A"].example, np.diff(exact_interval("A", 0), axis=0)[0]
    ours = default_run("A", 0)
    width = np.median(np.diff(ours["interval"], axis=0) / exact)
    print(f"calibrate: {ours['seconds']:.1f} s, {width:.2f} times the exact width", flush=True)

    observed, generator = example.observe(100), torch.Generator().manual_seed(0)
    gaussian = BhattacharyyaDistance(observed, "gaussian")
    start = 0.0

    def model(parameters: Any) -> dict[str, np.ndarray]:
        assert example.response is not None
        if time.process_time() - start > limit:
            raise TimeoutError
        u = torch.rand(1000, 3, dtype=torch.double, generator=generator)
        theta = u.new_tensor([[parameters[name] for name in example.priors]])
        return {"y": example.response(example.inputs(theta, u)[0]).numpy()}

    class UntilNarrow(pyabc.ABCSMC):
        """pyABC's defaults, but for the rule that stops it after a generation."""

        arrived_after = None

        def check_terminate(self, *_: Any, **__: Any) -> bool:
            nonlocal start
            seconds = time.process_time() - start
            table, weights = self.history.get_distribution()
            samples = table[list(example.priors)].to_numpy()
            ends = np.quantile(samples, [0.05, 0.95], 0, weights=weights, method="inverted_cdf")
            width = np.median(np.diff(ends, axis=0) / exact)
            sets = self.history.total_nr_simulations
            print(f"pyABC: {seconds:.1f} s, {sets:,} sets, {width:.2f} times as wide", flush=True)
            # This bookkeeping is not charged to pyABC.
            start = time.process_time() - seconds
            self.arrived_after = seconds if width <= 2 else None
            return width <= 2

    logging.getLogger("ABC").setLevel(logging.WARNING)
    ranges = {name: prior.support() for name, prior in example.priors.items()}
    abc = UntilNarrow(
        model,
        pyabc.Distribution(**{n: pyabc.RV("uniform", a, b - a) for n, (a, b) in ranges.items()}),
        lambda simulated, _: float(gaussian(simulated["y"])),
        sampler=pyabc.sampler.SingleCoreSampler(),
    )
    with tempfile.TemporaryDirectory() as folder, suppress(TimeoutError):
        abc.new(f"sqlite:///{Path(folder) / 'abc.db'}", {"y": observed.numpy()})
        # Storing every simulated sample would only slow pyABC down.
        abc.history.stores_sum_stats = False
        start = time.process_time()
        abc.run()
    ratio = (abc.arrived_after or limit) / ours["seconds"]
    print(f"pyABC takes {'' if abc.arrived_after else 'more than '}{ratio:.0f} times as long.")
