import multiprocessing
import subprocess
import sys
import threading
import types
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from botorch_rbi.simulators import calls as module
from botorch_rbi.simulators.calls import Calls
from botorch_rbi.simulators.outcome import Accident, SimulatorError


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(module, "FIRST_PAUSE", 1e-4)


def finish_all(calls, xs):
    with calls:
        for x in xs:
            calls.submit(str(x), {"x": x})
        return dict(calls.next_finished() for _ in xs)


@pytest.mark.parametrize("workers", [1, 3])
def test_an_exception_is_a_failure_with_its_reason(workers):
    outcomes = finish_all(Calls(lambda x: 1 / x, ["y"], workers=workers), [0, 1, 2])
    assert outcomes["0"].failure == "ZeroDivisionError: division by zero"
    assert "lambda" in outcomes["0"].traceback
    assert outcomes["2"].outputs == {"y": 0.5}


def test_a_simulator_that_exits_does_not_end_the_caller():
    assert finish_all(Calls(lambda x: sys.exit(x), ["y"]), [3])["3"].failure == "SystemExit: 3"


@pytest.mark.parametrize(
    "accident",
    [Accident("no licence"), SystemExit(75), subprocess.CalledProcessError(75, "solver")],
)
def test_an_accident_is_retried_and_never_recorded(accident):
    tries, recorded = [], []

    def simulator(x):
        tries.append(x)
        if len(tries) < 3:
            raise accident
        return x

    finish_all(Calls(simulator, ["y"], record=lambda _, outcome: recorded.append(outcome)), [4])
    assert tries == [4, 4, 4]
    assert [outcome.outputs for outcome in recorded] == [{"y": 4}]


def test_endless_accidents_are_given_up():
    def simulator(x):
        raise Accident("no licence")

    with pytest.raises(SimulatorError, match=r"after 3 accidents.*no licence"):
        finish_all(Calls(simulator, ["y"], retries=2), [1])


def test_a_call_keeps_waiting_for_a_licence_that_another_call_holds():
    refusals, released = [], threading.Event()

    def simulator(x):
        if x == 1:
            assert released.wait(30)
        elif not released.is_set():
            refusals.append(x)
            if len(refusals) == 4:
                released.set()
            raise Accident("no licence")
        return x

    def hold_back(name, outcome):
        # The first call stays in flight until the second is through.
        assert through.wait(30) if name == "1" else not through.set()

    through = threading.Event()
    outcomes = finish_all(Calls(simulator, ["y"], workers=2, retries=1, record=hold_back), [1, 2])
    assert outcomes["2"].outputs == {"y": 2}


def test_a_result_is_recorded_even_when_nobody_waits_for_it():
    recorded, started, go = [], threading.Event(), threading.Event()

    def simulator(x):
        started.set()
        go.wait(30)
        return x

    with ThreadPoolExecutor(1) as pool:
        with Calls(simulator, ["y"], pool, record=lambda name, _: recorded.append(name)) as calls:
            calls.submit("running", {"x": 1})
            calls.submit("queued", {"x": 2})
            started.wait(30)
        go.set()
    assert recorded == ["running"]


def test_a_pool_sets_the_number_of_workers():
    with ThreadPoolExecutor(3) as pool:
        assert Calls(abs, ["y"], pool).workers == 3


def test_a_simulator_that_cannot_be_pickled_is_not_mistaken_for_a_failure():
    with ProcessPoolExecutor(1) as pool, pytest.raises(SimulatorError, match="could not be sent"):
        finish_all(Calls(lambda x: x, ["y"], pool), [1])


def test_a_function_that_spawned_workers_cannot_import_is_named_as_the_cause(monkeypatch):
    notebook = types.ModuleType("notebook_of_this_test")
    exec("def simulator(x): return x", vars(notebook))
    monkeypatch.setitem(sys.modules, notebook.__name__, notebook)
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        pytest.raises(SimulatorError, match=r"notebook_of_this_test.*workers can import"),
    ):
        finish_all(Calls(notebook.simulator, ["y"], pool), [1])
