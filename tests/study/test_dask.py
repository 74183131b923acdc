import os
import threading
import time

import dask
import pytest
from distributed import Client, LocalCluster

from botorch_rbi import Study
from botorch_rbi.simulators.outcome import Accident, SimulatorError


@pytest.fixture
def client(tmp_path):
    # The scheduler gives a lost task up at once, so that the study has to retry it.
    settings = {"distributed.scheduler.allowed-failures": 0, "temporary-directory": str(tmp_path)}
    with (
        dask.config.set(settings),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            scheduler_port=0,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address=None,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_a_study_runs_on_a_dask_cluster_that_loses_a_worker(problem, client, tmp_path):
    flag = str(tmp_path / "died")

    def simulator(x, s):
        if x > 1 and not os.path.exists(flag):
            os.mkdir(flag)
            os._exit(1)
        return {"y": x - s, "pid": os.getpid()}

    study = Study(problem, storage=tmp_path / "study.db")
    study.run(simulator, 10, client.get_executor(pure=False), workers=2, progress=False)
    assert os.path.exists(flag)
    assert [row.state for row in study.rows] == ["done"] * 10
    assert os.getpid() not in {row.outputs["pid"] for row in study.rows}


def test_the_default_executor_really_retries_and_a_closed_client_is_explained(
    problem, client, tmp_path
):
    flag = str(tmp_path / "tried")

    def simulator(x, s):
        if not os.path.exists(flag):
            os.mkdir(flag)
            raise Accident("no licence")
        return x - s

    executor = client.get_executor()
    study = Study(problem).run(simulator, 1, executor, retries=1, progress=False)
    assert len(study.X) == 1

    threading.Timer(0.5, client.close).start()
    for _ in ("closed during a call", "closed before"):
        with pytest.raises(SimulatorError, match="takes no more calls"):
            study.run(lambda x, s: time.sleep(2), 2, executor, progress=False)
    assert [row.state for row in study.rows] == ["done", "pending"]
