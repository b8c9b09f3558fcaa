import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from auditor.testing import SCENARIOS, make_dataset, run_check
from auditor_plugins.checks.proxies import Proxies


def section(frame, **roles):
    return run_check(Proxies(), make_dataset(frame, target="y", environment="site", **roles))


def measures(result, name):
    return {m.feature: m for m in result.measures if m.name == name}


def confounded(rows=6000, seed=0):
    """U ~ N(±1, 1) is hidden, and y = U + N(0, 1)."""
    rng = np.random.default_rng(seed)
    site = rng.choice([-1, 1], rows)
    u = rng.normal(site)
    frame = pd.DataFrame({"site": site, "weak": rng.normal(u, 3), "good": rng.normal(u, 0.7)})
    return frame.assign(noise=rng.normal(size=rows), y=rng.normal(u)), u, rng


def information(separation):
    """Between a fair sign e and N(separation × e, 1), in bits."""
    return 1 - stats.norm(separation).expect(
        lambda v: np.logaddexp(0, -2 * separation * v)
    ) / np.log(2)


def test_the_gain_matches_the_truth():
    # I(Y;E) − I(Y;E|X) = I(Y;E) + I(X;E) − I(X,Y;E), and each is a pair of normals.
    both = np.sqrt(np.linalg.inv([[1.49, 1], [1, 2]]).sum())
    truth = information(2**-0.5) + information(1.49**-0.5) - information(both)
    gains = measures(section(confounded(16_000)[0]), "proxy_gain")
    assert next(iter(gains)) == "good"
    # The width of the interval is four standard errors.
    assert gains["good"].value == pytest.approx(truth, abs=gains["good"].high - gains["good"].low)
    assert gains["weak"].value < 0.02 and gains["noise"].value == 0


@pytest.mark.parametrize("task", ["binary", "multiclass", "continuous"])
def test_a_site_identifier_in_any_form_earns_nothing(task):
    frame, u, rng = confounded()
    site = frame["site"]
    frame["code"], frame["noisy_code"] = site * 7.5, rng.normal(site, 0.3)
    frame["ward"] = site.map({-1: "a", 1: "b"}) + rng.choice(list("123"), len(u))
    frame["blank_at_one"] = np.where(site > 0, np.nan, rng.normal(size=len(u)))
    classes = {
        "binary": rng.binomial(1, expit(2 * u)),
        "multiclass": np.digitize(frame["y"], [-1, 1]),
    }
    gains = measures(
        section(frame.assign(y=classes.get(task, frame["y"])), task=task), "proxy_gain"
    )
    assert gains["good"].low > 0.1
    assert {gains[name].value for name in ("code", "noisy_code", "blank_at_one")} == {0}
    assert "ward" not in gains


def test_a_useful_column_gets_no_credit_for_naming_the_site_by_its_blanks():
    frame, _, rng = confounded()
    cause = rng.normal(size=len(frame))
    frame = frame[["site"]].assign(
        y=frame["y"] + cause, cause=np.where(frame["site"] > 0, np.nan, cause)
    )
    assert measures(section(frame), "proxy_gain")["cause"].value < 0.005


def test_concept_shift_and_error_fall_as_the_papers_proxies_are_added():
    rng = np.random.default_rng(0)
    site = np.repeat([-2, 2, 0, 4], 2000)
    u = rng.normal(site)
    x = rng.normal(0.3 * u)
    frame = pd.DataFrame({f"p{number}": rng.normal(0.1 * u) for number in range(8)})
    frame = frame.assign(site=site, x=x, y=rng.normal(x - 2 * u))
    result = section(frame, causal=("x",), holdout=("0", "4"))
    assert "x" not in measures(result, "proxy_gain")
    left, error = (
        [m.value for m in measures(result, name).values()]
        for name in ("remaining_concept_shift", "proxy_mse")
    )
    assert len(left) == 9 and (np.diff(left) < 0).all() and (np.diff(error) < 0).all()
    total = sum(m.value for m in measures(result, "proxy_gain").values())
    assert total == pytest.approx(left[0] - left[-1])


def test_the_best_of_many_useless_causes_is_not_flattered_by_being_chosen():
    # Causes that do not differ between sites remove no shift: the true gains are at most zero.
    claims = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x, site = rng.normal(size=(600, 10)), rng.integers(2, size=600)
        frame = pd.DataFrame(x).add_prefix("x").assign(site=site, y=x.sum(axis=1) + 3 * site)
        gains = measures(section(frame), "proxy_gain").values()
        claims += any((gain.low or 0) > 0 for gain in gains)
    assert claims <= stats.binom.isf(0.002, 10, 0.05)


def test_with_no_shift_there_is_nothing_to_explain():
    frame = SCENARIOS["binary, no shift"].draw(2000, seed=0, columns=4)
    assert "no covariate can be named" in section(frame).summary
    result = section(frame, causal=("x1", "x2", "x3", "x4"))
    assert result.findings[0].outcome == "not_applicable"
