import math
import os
import resource
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import pytest
import torch

from benchmarks.studies import run_with_kills
from botorch_rbi import Program, Study
from botorch_rbi.simulators.outcome import SimulatorError
from botorch_rbi.study.storage import StorageError

FORK = get_context("fork")


def linear(x, s):
    return x - s


def dies_once(flag, x, s):
    if x > 1 and not flag.exists():
        flag.touch()
        os._exit(1)
    return x - s


def states(study):
    return [row.state for row in study.rows]


def test_the_budget_counts_told_points_pending_points_and_failures(problem, capsys):
    study = Study(problem)
    study.tell([[0.5, 1.0], [1.5, 1.0]], [-0.5, math.nan])
    asked = study.ask(1)
    study.run(linear, 6).run(linear, 4)
    assert states(study) == ["done", "failed", "done", "done", "done", "done"]
    assert torch.equal(study.X[1:2], asked)
    assert "6/6" in capsys.readouterr().err


def test_a_failing_region_is_avoided_and_its_edge_bounds_the_reliable_set(problem):
    study = Study(problem).run(lambda x, s: x - s if x < 1.7 else 1 / 0, 26, progress=False)
    assert {row.reason for row in study.rows} == {"", "ZeroDivisionError: division by zero"}
    assert states(study)[8:].count("failed") <= 0.15 * 18
    assert study.estimate().contains([1.2, 1.3, 1.65, 1.8, 2.0]).tolist() == [0, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("budget", "workers", "told"), [(50, 1, 0), (50, 3, 0), (4, 1, 0), (50, 1, 2)]
)
def test_a_broken_simulator_stops_the_study_and_leaves_no_mark(problem, budget, workers, told):
    def broken(x, s):
        raise KeyError(f"mesh {x}")

    study = Study(problem, "random")
    if told:
        study.run(linear, told, progress=False)
    with pytest.raises(SimulatorError) as caught:
        study.run(broken, budget, workers=workers, progress=False)
    assert f"KeyError: 'mesh {study.rows[told].inputs['x']}'" in str(caught.value)
    assert len(study.rows) <= 12
    assert len(study.run(linear, 8, progress=False).X) == 8
    assert not len(study.X_failed)


def test_exit_code_75_is_retried_and_never_learned(problem, tmp_path):
    licence = "[ -e ../licence ] && echo 1 && exit; [ -e ../asked ] && touch ../licence; "
    program = Program(["sh", "-c", f"{licence} touch ../asked; exit 75"], directory=tmp_path)
    study = Study(problem)
    with pytest.raises(SimulatorError, match=r"exit code 75.*run the study again"):
        study.run(program, 2, retries=0, progress=False)
    assert states(study) == ["pending"]
    assert states(study.run(program, 2, progress=False)) == ["done", "done"]


def test_workers_stay_full_while_one_call_is_slow(problem):
    others, in_flight, first = threading.Semaphore(0), [], threading.Lock()

    def simulator(x, s):
        in_flight.append(len(study.X_pending))
        if first.acquire(blocking=False):
            assert all(others.acquire(timeout=60) for _ in range(10))
        others.release()
        return x - s

    study = Study(problem, "straddle")
    with ThreadPoolExecutor(8) as pool:
        study.run(simulator, 11, pool, workers=3, progress=False)
    assert len(study.X.unique(dim=0)) == 11
    assert 2 <= max(in_flight) <= 3


def test_a_dead_worker_ends_the_run_clearly_and_its_point_is_run_again(problem, tmp_path):
    study, simulator = (
        Study(problem, storage=tmp_path / "s.db"),
        partial(dies_once, tmp_path / "died"),
    )
    with ProcessPoolExecutor(2, FORK) as pool, pytest.raises(SimulatorError, match="worker died"):
        study.run(simulator, 8, pool, progress=False)
    assert "pending" in states(study)
    with ProcessPoolExecutor(2, FORK) as pool:
        assert states(study.run(simulator, 8, pool, progress=False)) == ["done"] * 8


def test_ctrl_c_keeps_the_results_and_the_interrupted_point(problem):
    def simulator(x, s):
        if len(study.X) == 3:
            raise KeyboardInterrupt
        return x - s

    study = Study(problem)
    with pytest.raises(KeyboardInterrupt):
        study.run(simulator, 8, progress=False)
    assert states(study) == ["done", "done", "done", "pending"]
    assert torch.equal(study.run(linear, 8, progress=False).X, Study(problem).ask(8))


def test_a_failed_write_reports_the_result_and_leaves_a_sound_file(problem, tmp_path):
    path = tmp_path / "study.db"
    study = Study(problem, storage=path).run(linear, 3, progress=False)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fills_the_disk(x, s):
        resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size, limits[1]))
        return {"y": 0.125, "a" * 10_000: 1.0}

    try:
        with pytest.raises(StorageError, match=r"could not be written.*'y': 0.125"):
            study.run(fills_the_disk, 8, progress=False)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert states(Study(problem, storage=path)) == ["done", "done", "done", "pending"]


def test_fifty_kills_lose_nothing_and_change_no_point(problem, tmp_path):
    def slow(x, s):
        time.sleep(0.02)
        return x - s

    def open_study(path):
        return Study(problem, "random", storage=path)

    unbroken = open_study(None).run(linear, 24, progress=False)
    hits, lost, reached = run_with_kills(
        open_study, slow, 24, tmp_path / "study.db", 50, longest_delay=0.04
    )
    assert hits >= 20
    assert reached >= 23
    assert lost == 0
    assert states(open_study(tmp_path / "study.db")) == ["done"] * 24
    assert torch.equal(open_study(tmp_path / "study.db").X, unbroken.X)


def test_resuming_collects_programs_that_finished_after_the_driver_died(problem, tmp_path):
    body = "echo >> ../starts; while [ ! -e ../go ]; do sleep 0.02; done; echo {x} {s} >&2; echo 1"
    program = Program(["sh", "-c", body], directory=tmp_path, timeout=60)
    study, starts = Study(problem, storage=tmp_path / "study.db"), tmp_path / "calls/starts"
    driver = FORK.Process(target=study.run, args=(program, 4), kwargs={"workers": 2})
    driver.start()
    while driver.is_alive() and not (starts.exists() and starts.read_text() == "\n\n"):
        time.sleep(0.02)
    driver.kill()
    driver.join()
    (tmp_path / "calls/go").touch()
    assert states(study.run(program, 4, progress=False)) == ["done"] * 4
    assert starts.read_text() == "\n" * 4


def test_two_drivers_share_a_budget_and_run_no_point_twice(problem, tmp_path):
    def simulator(x, s):
        with open(tmp_path / "calls", "a") as log:
            print(os.getpid(), file=log)
        while len(set((tmp_path / "calls").read_text().split())) < 2:
            time.sleep(0.01)
        return x - s

    study = Study(problem, "random", storage=tmp_path / "study.db")
    drivers = [FORK.Process(target=study.run, args=(simulator, 10), daemon=True) for _ in range(2)]
    for driver in drivers:
        driver.start()
    for driver in drivers:
        driver.join(60)
    assert len(study.X.unique(dim=0)) == len((tmp_path / "calls").read_text().split()) == 10


def test_a_tolerance_ends_the_run_early_and_for_good(problem, tmp_path):
    def run():
        study = Study(problem, storage=tmp_path / "study.db")
        return study.run(linear, 50, tolerance=0.01, progress=False)

    study = run()
    count = len(study.rows)
    assert 8 + 9 <= count < 30
    assert study.estimate().volume() == pytest.approx((2 - 1.2563) / 2, abs=0.02)
    assert len(run().rows) == count
