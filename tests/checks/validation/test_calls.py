import numpy as np
import pytest

from auditor.api import Estimate
from auditor.api.stats import ScoredRows, gapless
from auditor_plugins.checks.validation.calls import Calls


def numbers(found):
    return found.value, found.low, found.high, found.standard_error, found.n


@pytest.mark.parametrize("rows_per_unit", [1, 4])
def test_all_thresholds_at_once_equal_each_taken_from_the_rows(rows_per_unit):
    rng = np.random.default_rng(0)
    risk, weights = rng.random(200).round(1), rng.lognormal(size=200)
    y, unit = (rng.random(200) < risk).astype(int), gapless(rng.permutation(200) // rows_per_unit)
    cuts = np.array([0.5, 0.2, 0.95, 0.5])
    calls, rows = Calls(y, risk, unit, weights, cuts), ScoredRows(unit, weights)
    rates, gains = calls.rates(), calls.net_benefit(cuts, unseen=0.01)
    for place, cut in enumerate(cuts):
        flagged = risk > cut
        for name, counted, among in [
            ("sensitivity", flagged, y == 1),
            ("specificity", ~flagged, y == 0),
            ("positive_predictive_value", y == 1, flagged),
            ("negative_predictive_value", y == 0, ~flagged),
            ("flagged_share", flagged, y >= 0),
        ]:
            plain = rows.recall(1.0 * counted, among)
            assert numbers(rates[name].at(place)) == pytest.approx(numbers(plain), abs=1e-9)
        plain = Estimate.mean(flagged * np.where(y, 1, -cut / (1 - cut)), unit, weights, 0.01)
        assert numbers(gains.at(place)) == pytest.approx(numbers(plain), abs=1e-9)
        assert calls.flagged_rows[place] == flagged.sum()


def test_subjects_whose_rows_cancel_leave_a_rate_uncertain():
    y, risk = np.ones(60, dtype=int), np.resize([0.2, 0.2, 0.8], 60)
    calls = Calls(y, risk, np.arange(60) // 3, np.full(60, 0.7), np.array([0.5]))
    found = calls.rates()["sensitivity"].at(0)
    assert found.high - found.low > 0.3
    assert np.isnan(calls.rates()["specificity"].value).all()
