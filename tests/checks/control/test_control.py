import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from auditor.api import Section
from auditor.testing import run_check
from auditor_plugins.checks.control import Control
from benchmarks.methods.simulation import Discs
from methods.refit.discs import as_scans, as_table

BIAS = "omitted-variable-bias"


def check(data, backbone="identity"):
    return run_check(Control(), data, settings={"refit": {"backbone": backbone}})


def outcomes(section, code=BIAS):
    """For the bias, those of the stand-in."""
    findings = (f for f in section.findings if f.code == code)
    return {f.confounder: f.outcome for f in findings if (code, f.method) != (BIAS, "refit")}


def measure(section, name, **about):
    matches = [m for m in section.measures if about.items() <= m.model_dump().items()]
    (found,) = [m for m in matches if m.name == name]
    return found


def is_near(found, truth):
    """Within four standard errors, which is about the width of a 95% interval."""
    return abs(found.value - truth) < found.high - found.low


def most_false_alarms(trials, rate=0.05):
    """At this rate, there are more in under one run of a thousand."""
    return stats.binom.ppf(0.999, trials, rate)


def block(section, kind):
    return next(block for block in section.blocks if block.kind == kind)


@pytest.fixture(scope="module")
def confounded(tmp_path_factory):
    truth = Discs(effect=2).draw(4000, seed=0)
    return check(as_scans(truth, tmp_path_factory.mktemp("scans")), "auto")


def test_fires_with_every_measure_near_its_truth(confounded):
    assert outcomes(confounded) == {"z": "concern"}
    assert outcomes(confounded, "concurvity") == {"z": "clear"}
    concerns = [each for each in confounded.findings if each.outcome == "concern"]
    assert all(f.method == "uncontrolled" and "stand-in" in f.message for f in concerns)
    # Var f_X = 1/8, of which 1/48 is mediated; Var y = 1 + 1/8 + 1/3 + 1/6.
    f2 = 1 / 8 - 1 / 48
    truths = {
        "confounder_effect": (1 / 3) ** 0.5,
        "uncontrolled_bias": (4 / 18 / 1.625) ** 0.5,
        "concurvity": 2 / 3,
        "robustness_value": ((f2**2 + 4 * f2) ** 0.5 - f2) / 2,
    }
    for name, truth in truths.items():
        found = measure(confounded, name)
        assert is_near(found, truth) and found.high - found.low < 0.15
    reported = confounded.model_copy(update={"workings": None})
    assert Section.model_validate_json(confounded.model_dump_json()) == reported


def test_the_mediated_and_residual_shares():
    section = check(as_table(Discs(signal=20).draw(3000, seed=0)))
    mediated, residual = (measure(section, f"{n}_share") for n in ("mediated", "residual"))
    assert is_near(mediated, 1 / 6) and mediated.high < mediated.low + 0.06
    assert mediated.value + residual.value == pytest.approx(1)


def test_control_costs_as_sampled_and_pays_when_reweighted(confounded):
    def gain(name):
        refit, plain = (measure(confounded, name, method=m) for m in ("refit", "uncontrolled"))
        return refit.value - plain.value

    assert gain("r2") < -0.05 and gain("reweighted_r2") > 0.05


@pytest.mark.parametrize("effect", [0, 3])
def test_several_classes_have_an_effect_against_the_commonest(effect):
    truth = Discs(effect, signal=2, task="multiclass").draw(3000, seed=0)
    section = check(as_table(truth, task="multiclass"))
    assert (outcomes(section) == {"z": "concern"}) == bool(effect)
    base = truth["y"].mode()[0]
    for level in {0, 1, 2} - {base}:
        found = measure(section, "confounder_effect", level=str(level))
        assert is_near(found, abs(level - base) * effect / 12**0.5)
        assert (found.p_value < 1e-3) == bool(effect)
    assert is_near(measure(section, "concurvity"), 2 / 3)
    assert len(block(section, "xy").series) == 2


@pytest.mark.parametrize("effect", [0, 3])
def test_ordered_grades_have_an_effect_in_log_odds(effect):
    truth = Discs(effect, signal=3, task="ordinal").draw(3000, seed=0)
    section = check(as_table(truth, task="ordinal"))
    assert (outcomes(section) == {"z": "concern"}) == bool(effect)
    found = measure(section, "confounder_effect")
    assert is_near(found, effect / 12**0.5) and found.unit == "log-odds of a higher grade"
    assert (found.p_value < 1e-3) == bool(effect)


def test_the_band_follows_a_curved_effect():
    section = check(as_table(Discs(curved=True).draw(3000, seed=0), orthogonalise=("z",)))
    direct, total = block(section, "xy").series
    z = np.array(direct.x)
    truth = np.sin(2 * np.pi * (z - 0.5))
    width = np.subtract(direct.high, direct.low)
    assert (np.abs(direct.y - truth) < width).all() and np.median(width) < 0.3
    assert np.subtract(total.y, direct.y) == pytest.approx((z - 0.5) / 2, abs=0.1)


def test_mediation_alone_is_clear():
    assert outcomes(check(as_table(Discs(effect=0).draw(30_000, seed=0)))) == {"z": "clear"}


def test_mediation_alone_keeps_the_false_alarm_rate():
    sections = [check(as_table(Discs(effect=0, signal=3).draw(300, seed))) for seed in range(30)]
    assert sum(
        measure(s, "confounder_effect").p_value < 0.05 for s in sections
    ) <= most_false_alarms(30)


def test_names_the_one_confounder_that_biases():
    truth = Discs(effect=3, task="binary").draw(6000, seed=0)
    random = np.random.default_rng(1)
    truth["bystander"] = pd.cut(truth["z"] + random.normal(0, 0.3, 6000), 3).astype(str)
    truth["unrevealed"] = random.normal(size=6000)
    truth["y"] = random.binomial(
        1, expit(truth[["input_effect", "confounder_effect", "unrevealed"]].sum(axis=1))
    )
    section = check(as_table(truth, confounders=("z", "bystander", "unrevealed")))
    assert outcomes(section) == {"z": "concern", "bystander": "clear", "unrevealed": "clear"}
    assert measure(section, "confounder_effect", confounder="unrevealed").p_value < 1e-6


@pytest.mark.parametrize("effect", [0, 2])
def test_high_concurvity_gives_no_bias_and_no_all_clear(effect):
    section = check(as_table(Discs(effect, encoding=1).draw(3000, seed=0)))
    assert outcomes(section) == {"z": "inconclusive"}
    assert outcomes(section, "concurvity") == {"z": "concern" if effect else "inconclusive"}
    assert all(each.outcome != "concern" for each in section.findings if each.method == "refit")
    assert measure(section, "confounder_effect", confounder="z").value is None


def test_a_confounder_that_is_tagged_twice_has_no_effect_of_its_own():
    truth = Discs(effect=2).draw(3000, seed=0)
    section = check(as_table(truth.assign(months=12 * truth["z"]), confounders=("z", "months")))
    assert outcomes(section) == {"z": "concern", "months": "concern"}
    assert measure(section, "confounder_effect", confounder="z").value is None


def test_copies_of_a_row_add_no_confidence():
    truth = Discs().draw(300, seed=0).assign(id=range(300))
    once, copied = (
        measure(check(as_table(frame, subject="id")), "confounder_effect")
        for frame in (truth, pd.concat([truth] * 6))
    )
    assert copied.high - copied.low > 0.75 * (once.high - once.low)


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        ({"z": 4.0}, "not_applicable"),
        ({"z": np.nan}, "inconclusive"),
        ({"z": lambda t: t["z"].where(t.index < 28)}, "inconclusive"),
        ({"z": lambda t: [f"id{row}" for row in t.index]}, "inconclusive"),
        ({"y": lambda t: (t.index < 2).astype(int)}, "inconclusive"),
        ({"z": lambda t: t["z"].where(t.index % 3 > 0)}, "concern"),
        ({"z": lambda t: t["z"].mask(t.index == 3, 999)}, "concern"),
        ({"z": lambda t: np.where(t.index < 6, "rare", (t["z"] * 4).astype(int))}, "concern"),
        ({"y": lambda t: (t["z"] > 0.5).astype(int)}, "concern"),
        ({"v1": 1.0, "v2": 1.0, "v3": np.nan}, "inconclusive"),
    ],
    ids=[
        "constant",
        "blank",
        "sparse",
        "unique",
        "rare",
        "missing",
        "outlier",
        "levels",
        "separated",
        "no-inputs",
    ],
)
def test_awkward_columns(change, outcome):
    section = check(as_table(Discs(effect=4).draw(400, seed=0).assign(**change)))
    assert outcomes(section) == {"z": outcome}


@pytest.mark.parametrize("sites", [2, 4])
def test_the_environment_as_a_confounder(sites):
    truth = Discs(effect=4).draw(1200, seed=0)
    truth["site"] = (truth["z"] * sites).astype(int).map("site {}".format)
    section = check(as_table(truth, confounders=("site",), environment="site"))
    assert outcomes(section) == {"site": "concern"}
    assert measure(section, "r2", method="refit", split="ood").n == 1200
