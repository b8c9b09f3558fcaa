import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.special import digamma

from auditor.api import Sample
from auditor.testing import SCENARIOS, make_context, make_dataset, run_check
from auditor_plugins.checks.shift import Shift
from auditor_plugins.estimators.knn import Knn, estimation, neighbours
from auditor_plugins.estimators.knn.space import Space

TERMS = ("label", "covariate", "conditional_covariate", "concept", "dataset")
# A p-value that about one true null in 2,000 falls below.
RARE = 0.0005


def sample_of(frame, **roles):
    data = make_dataset(frame, target="y", environment="site", **roles)
    return Sample(data.x, data.y, bool(data.classes), data.environment, data.unit)


def estimate(frame, **roles):
    found = Knn().estimate(sample_of(frame, **roles), make_context())
    return {term: getattr(found, term) for term in TERMS}


def outcomes(frame):
    data = make_dataset(frame, target="y", environment="site")
    section = run_check(Shift(), data, estimator="knn")
    return {finding.code: finding.outcome for finding in section.findings}, section


@pytest.mark.parametrize("regions", [1, 2])
@pytest.mark.parametrize("scenario", ["binary, confounded", "numeric, confounded"])
def test_counts_match_a_plain_version_in_any_block_size(scenario, regions, monkeypatch):
    space = Space.of(sample_of(SCENARIOS[scenario].draw(120, 0, 3)), None, 1000, 0)
    apart = {name: cdist(points, points) for name, points in space.points.items()}
    region = space.points["x"][:, -1] * regions // 0.01
    apart["x"][region[:, None] != region] = np.inf
    parts = [np.flatnonzero(region == each) for each in range(regions)]
    monkeypatch.setattr(neighbours, "_regions", lambda *_: parts)
    apart |= {name: np.where(c[:, None] == c, 0, np.inf) for name, c in space.codes.items()}

    def distances(names):
        return np.max([apart[name] for name in names], axis=0) + np.diag(np.full(120, np.inf))

    nearest = np.sort(distances("exy"), axis=1)[:, :4]
    # In a cell with too few rows, the furthest sets the radius. A row that is alone has none.
    radius = nearest.max(axis=1, where=np.isfinite(nearest), initial=0, keepdims=True)
    radius[radius == 0] = np.inf
    subsets = ("x", "y", "ex", "ey", "xy", "exy")
    monkeypatch.setitem(neighbours._AT_ONCE, "cpu", 120 * 7)
    monkeypatch.setattr(neighbours, "_FEWEST_AT_ONCE", 1)
    monkeypatch.setattr(neighbours, "_SET", 7)
    # A tensor made without the working device would be a meta one, and fail.
    with torch.device("meta"):
        found = neighbours.search(space, subsets, 4, 3, make_context(), torch.device("cpu"))
    for names in subsets:
        assert found.logs[names] == pytest.approx(digamma((distances(names) < radius).sum(1) + 1))
    for names, links in found.links.items():
        assert (np.sort(links) == np.sort(np.argsort(distances(names))[:, :3])).all()


@pytest.mark.parametrize(("columns", "is_cut"), [(2, True), (30, False)])
def test_only_a_narrow_table_is_cut_into_regions(columns, is_cut):
    x, rows = np.random.default_rng(0).normal(size=(16_000, columns)), np.arange(16_000)
    regions = neighbours._regions(x, rows, 10)
    assert (len(regions) > 1) == is_cut
    assert (np.sort(np.concatenate(regions)) == rows).all()


@pytest.mark.parametrize("columns", [2, 12])
def test_independent_binary_columns_give_about_zero(columns):
    flips = np.random.default_rng(columns).integers(2, size=(4000, columns + 2))
    frame = pd.DataFrame(flips).rename(columns=str).rename(columns={"0": "y", "1": "site"})
    for each in estimate(frame.sort_values(["site", "y"])).values():
        # A row's score has a standard deviation of about 0.7 bits.
        assert 0 <= each.value < 4 * 0.7 / np.sqrt(len(frame))
        assert each.p_value > RARE


@pytest.mark.parametrize("scenario", ["binary, confounded", "numeric, the paper's model"])
def test_known_shifts_are_measured(scenario):
    truth = SCENARIOS[scenario].truth()
    found = estimate(SCENARIOS[scenario].draw(4000, 1, 2))
    for term, each in found.items():
        assert each.value == pytest.approx(truth[f"{term}_shift"], abs=4 * each.standard_error)
        assert each.high - each.low < 0.2
    value = {term: each.value for term, each in found.items()}
    assert value["dataset"] == pytest.approx(value["label"] + value["conditional_covariate"])
    assert value["dataset"] == pytest.approx(value["covariate"] + value["concept"])


def test_categories_missing_values_and_a_tied_target():
    rng = np.random.default_rng(2)
    site = rng.integers(2, size=3000)
    dose = np.where(rng.random(3000) < 0.6 * site, np.nan, rng.normal(size=3000))
    frame = pd.DataFrame({"site": site, "dose": dose, "ward": rng.choice([*"abc"], 3000)})
    found = estimate(frame.assign(y=rng.poisson(1 + (frame.ward == "a"))), task="count")
    # H(blank) − H(blank | site) = H(0.3) − H(0.6) / 2
    assert found["covariate"].value == pytest.approx(
        0.396, abs=4 * found["covariate"].standard_error
    )
    assert found["concept"].value < 4 * found["concept"].standard_error
    assert found["concept"].p_value > RARE


def test_copies_of_a_subject_are_no_evidence():
    frame = SCENARIOS["binary, no shift"].draw(100, 3, 2).assign(subject=range(100))
    found = estimate(frame.loc[frame.index.repeat(8)], subject="subject")
    assert all(each.n == 100 and not each.p_value < RARE for each in found.values())


def test_shift_fires_on_a_changed_relation_and_not_on_changed_inputs():
    changed, _ = outcomes(SCENARIOS["binary, interaction"].draw(1500, 4, 2))
    assert changed["concept-shift"] == "concern" and changed["covariate-shift"] != "concern"
    moved, _ = outcomes(SCENARIOS["binary, covariate"].draw(1500, 4, 2))
    assert moved["covariate-shift"] == "concern" and moved["concept-shift"] != "concern"


def test_it_never_clears_what_it_cannot_see():
    found, section = outcomes(SCENARIOS["binary, product interaction"].draw(1500, 5, 30))
    for code in ("covariate-shift", "conditional-covariate-shift", "concept-shift"):
        assert found[code] != "clear"
    concept = next(m for m in section.measures if m.name == "concept_shift")
    assert concept.low == 0 and concept.high > 0.9
    assert "blind" in section.blocks[-1].caption


def test_a_row_that_is_nobodys_neighbour():
    links = (np.arange(40)[:, None] + [1, 2]) % 39
    rng = np.random.default_rng(0)
    assert estimation._permutation_test(np.arange(40) // 20, links, np.zeros(40, int), rng) < 0.004


def test_too_few_rows_are_refused():
    for each in estimate(SCENARIOS["binary, confounded"].draw(20, 6, 2)).values():
        assert math.isnan(each.value) and "independent rows" in each.undefined_because


def test_its_process_never_loads_xgboost():
    modules = (
        "estimators.knn.estimation",
        "checks.decomposition",
        "checks.shift",
        "backbones.voxels",
    )
    code = "; ".join(f"import auditor_plugins.{name}" for name in modules)
    subprocess.run(
        [sys.executable, "-c", f"{code}; import sys; assert 'xgboost' not in sys.modules"],
        check=True,
    )
