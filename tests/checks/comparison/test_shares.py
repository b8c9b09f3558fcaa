import numpy as np
import pytest
from scipy import special
from sklearn.metrics import roc_auc_score

from auditor.api import Estimate
from auditor.api.display import PALETTE
from auditor_plugins.checks.comparison.scoring import Scoring
from auditor_plugins.checks.comparison.shares import _share
from checks.comparison.test_comparison import compare, table


def shares(section, name="share_of_best"):
    return {m.method: m for m in section.measures if (m.name, m.split) == (name, "ood")}


def test_the_share_counts_from_the_constant_and_the_papers_share_from_zero():
    frame = table()
    margins = {"good": 2 * frame.x, "poor": frame.x + frame.noise, "reversed": -frame.x}
    section = compare(frame, ("c",), **{name: special.expit(m) for name, m in margins.items()})
    held = frame.site == "c"
    gain = {name: roc_auc_score(frame.y[held], m[held]) - 0.5 for name, m in margins.items()}
    right = {name: ((m > 0) == frame.y)[held].mean() for name, m in margins.items()}
    for name, scores in {"share_of_best": gain, "accuracy_share_of_best": right}.items():
        found = shares(section, name)
        assert {m: each.value for m, each in found.items()} == pytest.approx(
            {m: score / scores["good"] for m, score in scores.items()}
        )
        assert found["poor"].low < found["poor"].value < found["poor"].high < 1
    block = next(each for each in section.blocks if each.kind == "table")
    cells = {row[0]: row[block.columns.index("Share of the best")] for row in block.rows}
    assert cells["good"] == "1.000" and cells["reversed"].startswith("-1.000 (")


def test_the_share_has_a_meaning_where_every_r2_is_negative():
    frame = table(numeric=True)
    frame["y"] += 4 * (frame.site == "c")
    section = compare(frame, ("c",), full=2 * frame.x, half=frame.x)
    held, mean = frame[frame.site == "c"], frame.y[frame.site != "c"].mean()
    constant, full, half = (((held.y - p) ** 2).mean() for p in (mean, 2 * held.x, held.x))
    assert full > held.y.var()
    assert shares(section)["half"].value == pytest.approx((constant - half) / (constant - full))


def test_there_is_no_share_of_no_skill():
    frame = table()
    flips = special.expit(np.where(frame.site == "c", -2, 2) * frame.x)
    section = compare(frame, ("c",), one=flips, other=flips**1.2)
    assert not shares(section)
    assert "no share of the best" in next(b for b in section.blocks if b.kind == "table").caption


def test_the_interval_holds_where_the_best_gain_is_itself_uncertain():
    rng, unit, runs = np.random.default_rng(0), np.arange(50), 1000
    held = 0
    for _ in range(runs):
        common, first, second = rng.normal(size=(3, 50))
        best, own = (
            Estimate.mean(1 + common + first, unit),
            Estimate.mean(0.3 + common + second, unit),
        )
        share = _share(own, best, best - own)
        held += not (share.low > 0.3 or share.high < 0.3)
    assert held / runs == pytest.approx(0.95, abs=4 * np.sqrt(0.95 * 0.05 / runs))


def test_many_methods_cost_in_proportion_and_stay_readable(monkeypatch):
    frame, rng = table(600), np.random.default_rng(1)
    risks = {f"m{n}": special.expit(rng.normal(2 * frame.x, n / 10)) for n in range(22)}
    gain, pairs = Scoring.gain, []
    monkeypatch.setattr(Scoring, "gain", lambda *given: pairs.append(1) or gain(*given))
    leads, front, _ = compare(frame, ("c",), **risks).blocks
    assert len(pairs) < 2 * 4 * len(risks)
    assert len(leads.intervals) == len(risks)
    assert len(front.series) <= len(PALETTE)
    assert sum(len(each.x) for each in front.series if each.style == "points") == len(risks) + 1
