import math
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from botorch_rbi import Program
from botorch_rbi.calibration import CalibrationWarning, Emulator, calibrate, independent_inputs
from botorch_rbi.calibration.examples import uniform_priors
from botorch_rbi.simulators.outcome import SimulatorError

PRIORS = uniform_priors(mean=(2, 8), sd=(0, 0.5))
INPUTS = independent_inputs({"k": ("normal", "mean", "sd")}, PRIORS)
OBSERVED = np.sqrt(np.random.default_rng(0).normal(4, 0.2, 50))


def fit(response, observed=OBSERVED, **options):
    options = {"num_simulations": 100, "num_particles": 200, "progress": False, **options}
    return calibrate(INPUTS, observed, PRIORS, response=response, **options)


def test_a_few_solves_give_the_posterior_of_the_real_response():
    solved = []

    def solve(k):
        solved.append(k)
        if k > 7:
            raise ArithmeticError("diverged")
        return math.sqrt(k)

    with ThreadPoolExecutor(2) as executor:
        emulator = Emulator(solve, ["k"], ["f"], budget=40, executor=executor)
        emulated = fit(emulator)
    full = fit(torch.sqrt).samples
    assert emulated.converged
    assert emulated.num_calls == len(solved) < 40
    assert emulated.num_failed_calls == sum(k > 7 for k in solved) > 0
    assert "diverged" in emulator.failures[0][1]
    assert ((emulated.samples.mean(0) - full.mean(0)).abs() < 0.5 * full.std(0)).all()
    assert (emulated.samples.std(0) / full.std(0)).numpy() == pytest.approx(1, abs=0.25)


def test_an_emulator_that_stays_inaccurate_does_not_pass_as_converged():
    emulator = Emulator(lambda k: math.sqrt(k) + 0.05 * math.sin(300 * k), ["k"], ["f"], budget=12)
    with pytest.warns(CalibrationWarning) as caught:
        posterior = fit(emulator)
    assert "still errs" in str(caught[0].message)
    assert not posterior.converged
    assert posterior.num_calls == 12


def test_a_program_is_not_run_again_under_the_same_name(tmp_path):
    script = "open('../../count', 'a').write('.'); print({k} ** 0.5)"
    program = Program([sys.executable, "-S", "-c", script], directory=tmp_path)
    first, again = (fit(Emulator(program, ["k"], ["f"], 12, name="rig")) for _ in range(2))
    assert len((tmp_path / "count").read_text()) == first.num_calls
    assert torch.equal(first.samples, again.samples)


def test_a_simulator_that_always_fails_stops_early_with_its_reason():
    emulator = Emulator(lambda stiffness: 1.0, ["k"], ["f"], budget=100)
    with pytest.raises(SimulatorError, match="unexpected keyword"):
        fit(emulator)
    assert emulator.num_solves <= 10


@pytest.mark.parametrize(
    ("inputs", "outputs", "options", "message"),
    [
        (["x"], ["f"], {}, "does not return"),
        (["k"], ["f", "g"], {}, "a column for each"),
        (["k"], ["f"], {"observed": {"g": OBSERVED}}, "a column for each"),
        (["k"], ["f"], {"max_calls": 100}, "`max_calls`"),
    ],
)
def test_mistakes_are_refused_before_any_solve(inputs, outputs, options, message):
    emulator = Emulator(lambda k: k, inputs, outputs, budget=20)
    with pytest.raises(ValueError, match=message):
        fit(emulator, **options)
    assert emulator.num_solves == 0
