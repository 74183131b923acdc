import re
from pathlib import Path

import pytest
import torch
from scipy import stats

from botorch_rbi._utils.sampling import normals
from botorch_rbi.calibration import calibrate, independent_inputs
from botorch_rbi.cli.files.study_file import StudyFile

NORMAL = '{ distribution = "normal", mean = 1000, sd = 200 }'


def edit(toml, old, new):
    text = toml.read_text()
    assert old in text
    toml.write_text(text.replace(old, new, 1) if old else text + new, encoding="utf-8")
    return toml


def scenarios(toml):
    problem = StudyFile(toml).problem()
    return problem.scenarios(normals(2**14, problem.law.dim, seed=0))


@pytest.mark.parametrize(
    ("law", "mean", "sd"),
    [
        ('"normal", mean = 5, sd = 2', 5, 2),
        ('"lognormal", mean = 5, sd = 2', 5, 2),
        ('"Gumbel", mean = 5, sd = 2', 5, 2),
        ('"weibull", shape = 2, scale = 3', 2.6587, 1.3898),
        ('"uniform", lower = 2, upper = 8', 5, 3**0.5),
        ('"triangular", lower = 1, mode = 1, upper = 7', 3, 2**0.5),
        ('"beta", a = 2, b = 3, lower = 10, upper = 20', 14, 2),
        ('"scipy.stats.poisson", mu = 9', 9, 3),
    ],
)
def test_a_distribution_has_the_moments_that_its_keys_state(toml, law, mean, sd):
    draws = scenarios(edit(toml, NORMAL, f"{{ distribution = {law} }}"))
    assert (draws.mean().item(), draws.std().item()) == pytest.approx((mean, sd), rel=2e-3)


@pytest.mark.parametrize(
    "text",
    [
        '[uncertain.a]\ndistribution = "normal"\nmean = 1\nsd = 2\n'
        '[uncertain.b]\ndistribution = "normal"\nmean = 5\nsd = 3\n[correlation]\na.b = 0.5',
        '[uncertain.pair]\nnames = ["a", "b"]\ndistribution = "normal"\n'
        "mean = [1, 5]\ncovariance = [[4, 3], [3, 9]]",
        '[uncertain.pair]\nnames = ["a", "b"]\ndistribution = "scipy.stats.multivariate_t"\n'
        "loc = [1, 5]\nshape = [[3.6, 2.7], [2.7, 8.1]]\ndf = 20",
    ],
)
def test_a_correlation_or_a_joint_law_gives_its_covariance(toml, text):
    draws = scenarios(edit(toml, "", text))[:, 1:]
    assert draws.mean(0).tolist() == pytest.approx([1, 5], abs=0.05)
    assert draws.T.cov().flatten().tolist() == pytest.approx([4, 3, 3, 9], rel=0.05)


def test_a_table_of_samples_is_read_beside_the_toml_file(toml):
    rows = [(i + 0.5, i * i) for i in range(20)]
    lines = [f"{b};spec-{b};{a}".replace(".", ",") for a, b in rows]
    toml.with_name("tests.csv").write_text("\n".join(["Coupons", "B;label;A", *lines]))
    edit(toml, "", '[uncertain.coupons]\nnames = ["a", "b"]\nsamples = "tests.csv"')
    assert [*map(tuple, scenarios(toml)[:, 1:].unique(dim=0).tolist())] == rows


def test_integers_scatter_and_several_limits(toml):
    edit(toml, "[design]", "[design]\nribs = { lower = 2, upper = 8, step = 3, integer = true }")
    edit(toml, "[event]", "[event]\nf = { lower = 1, upper = 2 }\ng = { upper = 3 }")
    edit(toml, f"[uncertain]\nload = {NORMAL}", "[scatter.x]\ndistribution = 'uniform'")
    edit(toml, "'uniform'", "'uniform'\nlower = -0.25\nupper = 0.5")
    file = StudyFile(toml)
    problem = file.problem()
    assert list(problem.input_names) == file.input_names == ["ribs", "x"]
    assert problem.bounds.tolist() == [[2, -0.25], [8, 2.5]]
    assert problem.limits.tolist() == [[1, -torch.inf, 0], [2, 3, torch.inf]]
    assert set(file.study().ask(6)[:, 0].tolist()) == {2, 5, 8}


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("alpha = 0.9", "", "`alpha` is missing"),
        ("0.9", "95", "`alpha` must be below 1, not 95"),
        ("0.9", "0,9", "alpha = 0,9"),
        ("0.9", "\xa00.9", "NO-BREAK SPACE"),
        ("0.9", "true", "`alpha`"),
        ("0.9", "0.99999999999999", "`alpha`"),
        ("[design]", "[desing]", "`desing` is not a known key; perhaps `design`"),
        ("[0.0, 2.0]", "[2.0, 0.0]", "`design.x.upper` must be above `lower`"),
        ("[0.0, 2.0]", '[0, "2"]', "`design.x`"),
        ("[0.0, 2.0]", "[0, inf]", "`design.x.upper`"),
        ("[0.0, 2.0]", "{ lower = 0.5, upper = 3, integer = true }", "`design.x.lower`"),
        ("[0.0, 2.0]", '[0, 2, "log"]', "`design.x` is logarithmic"),
        ("[0.0, 2.0]", "[1, 2, 3]", "{ values = [...] }"),
        ("[0.0, 2.0]", "{ values = [1, '2'] }", "`design.x.values` has an item"),
        ("[0.0, 2.0]", "{ lower = 1, upper = 5, step = 2 }", "`design.x.integer` is missing"),
        ("0.9", "0.9\nbeta = 2", "`beta` and `alpha`"),
        ("0.9", "{ z = 0.9 }", "`alpha.z` is not a known key"),
        ("0.9", "{ y = 90 }", "`alpha.y` must be below 1"),
        ("alpha = 0.9", "beta = 38", "`beta` must be below"),
        ("0.9", "0.9\nconstraints = ['x >= 3']", "satisfies `constraints`"),
        ("0.9", "0.9\nconstraints = ['x >= load']", "'load' is not a design variable"),
        ("0.9", "0.9\ncost = 'x +'", "`cost` cannot be read"),
        ("", "constraints = ['x >= 1']", "`constraints` goes above the first [table]"),
        ("", "[scatter.x]\ndistribution = 'normal'\nmean = 1\nsd = '1%'", "`scatter.x.mean`"),
        ("x =", "ID =", "`design.ID`"),
        ("load =", "x =", "`uncertain.x`"),
        (NORMAL, "'1000'", "`uncertain.load` must be a table"),
        (NORMAL, "1000", "`uncertain` needs a distribution"),
        ("normal", "norml", "`uncertain.load.distribution`"),
        ("normal", "scipy.stats.describe", "`uncertain.load.distribution`"),
        ("normal", "scipy.stats.gamma", "`uncertain.load` does not suit"),
        ("sd = 200", "sd = -200", "`uncertain.load.sd`"),
        (", sd = 200", "", "`uncertain.load.sd` is missing"),
        ("sd = 200", "sd = nan", "`uncertain.load.sd` must be a finite"),
        ("sd = 200", "std = 200", "`uncertain.load.std`"),
        (NORMAL, '{ samples = "absent.csv" }', "`uncertain.load.samples`"),
        (NORMAL, '{ calibration = "absent.json" }', "`uncertain.load.calibration`"),
        (
            NORMAL,
            '{ names = ["a", "b"], distribution = "normal", mean = [0, 0], '
            "covariance = [[1, 2], [2, 1]] }",
            "`uncertain.load.covariance`",
        ),
        ("lower = 0", "min = 0", "`event.y.min`"),
        ("lower = 0", "lower = 0, upper = -1", "`event.y.upper`"),
        ("", "[correlation]\nload.x = 0.5", "`correlation.load.x`"),
        ("", f"[scatter]\nload = {NORMAL}", "`scatter.load`"),
        ("", "[study]\nbudget = 1e6", "`study.budget`"),
        ("", "[study]\nbudget = 1000000", "at most 2000"),
        ("", "[study]\nstrategy = 'best'", "`study.strategy`"),
        ("", "[program]\ncommand = 'solver {x}'", "`program.command`"),
        ("", "[program]\ncommand = ['solver']\ntimeout = '1h'", "`program.timeout`"),
        pytest.param(
            "[design]",
            "[design]\n" + "".join(f"x{i} = [0, 1]\n" for i in range(50)),
            "limit of 50 inputs",
            id="many inputs",
        ),
        pytest.param("", "#" * 2**20, "limit of 1 MB", id="large file"),
    ],
)
def test_a_mistake_gets_one_line_that_names_the_key(toml, command, old, new, key):
    result = command("ask", edit(toml, old, new))
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert key in result.err
    assert list(toml.parent.iterdir()) == [toml]


def test_scales_catalogues_percentages_constants_and_a_beta_for_each_output(toml):
    toml.write_text("""
        beta = { sag = 1.5, use = 3.8 }
        constraints = ["R >= 100 * bar^2 / g"]
        cost = "bar^2 + log10(R)"
        design.R = [1e3, 1e5, "log"]
        design.C = { lower = 1, upper = 100, log = true }
        design.bar = { values = [16, 8, 10] }
        uncertain.load = { distribution = "gumbel", mean = 60, sd = "15%" }
        uncertain.g = 10
        scatter.R = { distribution = "normal", sd = "1%" }
        scatter.C = { distribution = "uniform", lower = "-5 %", upper = "5%" }
        event = { sag = { upper = 2 }, use = { upper = 1 } }
    """)
    file = StudyFile(toml)
    problem = file.problem()
    assert [group.alpha for group in problem.groups] == pytest.approx([0.9331928, 0.99992765])
    assert problem.design_box.from_uniform(torch.full((3,), 0.5)).tolist() == pytest.approx(
        [1e4, 10, 10]
    )
    assert problem.allows(torch.tensor([[1e3, 1, 10], [1e3, 1, 16]])).tolist() == [True, False]
    points = problem.points(torch.tensor([[2e3, 10, 8]]), scenarios(toml))[0]
    assert points.std(0).tolist() == pytest.approx([20, 1 / 12**0.5, 0, 9], rel=2e-3)
    assert list(problem.input_names) == file.input_names == ["R", "C", "bar", "load"]
    assert problem.constants == file.constants == {"g": 10}
    assert file.cost()(R=1e3, C=1, bar=8) == 67
    assert file.ranges() == {"R": (1e3, 1e5), "C": (1, 100), "bar": (8, 16), "load": (33, 87)}


def test_a_file_without_designs_needs_no_alpha(toml):
    file = StudyFile(edit(toml, "alpha = 0.9\n\n[design]\nx = [0.0, 2.0]", ""))
    assert (file.problem().design_names, file.problem().alpha, file.cost()) == ((), None, None)


def test_the_manuals_fragments_make_one_valid_file(toml):
    page = (Path(__file__).parents[2] / "docs" / "study-file.md").read_text(encoding="utf-8")
    whole, *fragments = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    for text, count in [(whole, 4), ("".join(fragments) + "[program]\ncommand = ['x']", 10)]:
        toml.write_text(text)
        assert len(StudyFile(toml).problem().input_names) == count


def test_a_saved_calibration_gives_an_input_its_predictive_law(toml):
    priors = {"mean": stats.uniform(900, 200)}
    inputs = independent_inputs({"load": ("normal", "mean", 20.0)}, priors)
    posterior = calibrate(inputs, {"load": [980.0, 990, 1000, 1030]}, priors, progress=False)
    posterior.save(toml.with_name("loads.json"))
    draws = scenarios(edit(toml, NORMAL, '{ calibration = "loads.json" }'))
    assert draws.mean().item() == pytest.approx(1000, abs=2)
    assert draws.std().item() == pytest.approx(20 * (1 + 1 / 4) ** 0.5, rel=0.05)


def test_a_cost_aims_the_study_at_the_cheapest_reliable_design(toml):
    file = StudyFile(edit(toml, "0.9", "0.9\ncost = '3 * x^2'"))
    study = file.study().run(lambda x, load: 1000 * x - load, budget=12, progress=False)
    assert study.cost(x=2) == 12
    assert study.estimate().minimize(file.cost()).item() == pytest.approx(1.2563, rel=0.02)
