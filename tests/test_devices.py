import pytest
import torch
from scipy import stats

from benchmarks import yardstick
from benchmarks.stand_in_device import DEVICE, StandIn
from botorch_rbi import Problem, Study, qReliabilitySUR
from botorch_rbi._utils.sampling import uniforms

LOAD = {"s": stats.norm(1, 0.2)}
PROBLEMS = {
    "plain": Problem({"x": (0, 2), "y": (0, 1)}, LOAD, {"f": (0, None)}, 0.9),
    "small and rare": Problem(
        {"x": (0.1, 2, "log"), "y": {0, 0.5, 1}},
        LOAD,
        {"f": (0.3, None), "g": (None, 9)},
        {"f": 0.999, "g": 0.9},
        constraints=[lambda x, y: x - y],
    ),
    "no design": Problem({}, LOAD, {"f": (0, None)}),
}


def simulator(s, x=1.6, y=0.0):
    return None if x < 0.14 else {"f": x + 0.7 * y**2 - abs(s) ** 1.2, "g": x * s}


@pytest.fixture(params=["stand-in", "cuda"])
def device(request):
    if request.param == "stand-in":
        with StandIn():
            yield DEVICE
    elif torch.cuda.is_available():
        yield torch.device("cuda", 0)
    else:
        pytest.skip("needs a GPU")


def studies(name, device, **options):
    problem, pair = PROBLEMS[name], []
    X = problem.box.from_uniform(uniforms(24, len(problem.box), seed=0))
    for place in "cpu", device:
        pair.append(Study(problem, device=place, **options))
        pair[-1].tell(X, [simulator(**problem.named(point)) for point in X])
    return pair


@pytest.mark.parametrize(
    ("name", "strategy"),
    [*((name, "rbi") for name in PROBLEMS), ("plain", "bect"), ("plain", "straddle")],
)
def test_a_study_computes_on_its_device_and_keeps_points_on_the_cpu(name, strategy, device):
    host, moved = studies(name, device, strategy=strategy)
    assert {tensor.device for tensor in moved.model.buffers()} == {device}
    between = host.X.flip(0).lerp(host.X, 0.5)
    mean = moved.model.posterior(between.to(device)).mean
    torch.testing.assert_close(mean.cpu(), host.model.posterior(between).mean, rtol=0, atol=0.01)
    points = moved.ask(2)
    assert points.device.type == "cpu"
    assert len(moved.run(simulator, 27, progress=False).X_pending) == 0


@pytest.mark.parametrize("name", ["plain", "small and rare"])
def test_the_answers_on_a_device_are_those_of_the_cpu(name, device):
    def answers(study):
        estimate = study.estimate()
        design = estimate.minimize(study.cost)
        figures = estimate.volume(), study.cost(*design), estimate.review(design).beta
        return [
            *map(float, figures),
            float(estimate.largest_box().sum()),
            *estimate.contains(estimate.sample(4)).tolist(),
        ]

    host, moved = studies(name, device, cost=lambda x, y: x + y)
    assert answers(moved) == pytest.approx(answers(host), rel=0.1)
    assert moved.run(simulator, 26, progress=False).X.device.type == "cpu"


@pytest.mark.parametrize("screening", [True, False])
def test_more_designs_or_candidates_take_no_more_calls_or_transfers(screening):
    def counts(**size):
        work = yardstick.workload(n=30, ns=40, **size)
        with StandIn() as stand_in, torch.no_grad():
            given = {"design_points": work.designs, "scenarios": work.scenarios}
            criterion = qReliabilitySUR(
                work.model.train().to(DEVICE), work.problem, screening=screening, **given
            )
            candidates = work.candidates[:, None].to(DEVICE)
            stand_in.counts.clear()
            criterion(candidates)
        return stand_in.counts

    few = counts(nx=5, nc=20)
    assert few["calls"] > 50
    assert few["to host"] <= 3
    assert counts(nx=40, nc=20) == counts(nx=5, nc=160) == few


@pytest.mark.parametrize("device", ["abacus", "meta", "cuda:99", 1.5])
def test_a_device_that_is_not_there_is_refused_before_a_file_is_made(device, tmp_path):
    with pytest.raises(ValueError, match="`device`"):
        Study(PROBLEMS["plain"], device=device, storage=tmp_path / "study.db")
    assert not list(tmp_path.iterdir())
