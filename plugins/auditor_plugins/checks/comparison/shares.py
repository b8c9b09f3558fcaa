"""Each method's score as a share of the best one's.

"When Shift Happens - Confounding Is to Blame" divides each accuracy by the best. A model that knows
nothing then still has a large share, and a negative R² has none that means anything. So the main
measure counts from the constant predictor: (own − constant) / (best − constant).
"""

import math

import numpy as np

from auditor.api import Dataset, Estimate, Predictions, Scorecard, SplitKind, paired_gain
from auditor.api.scorecard import CONSTANT
from auditor.api.stats import critical_value
from auditor_plugins.checks.comparison.ranking import Ranking
from auditor_plugins.checks.comparison.scoring import Scoring

Shares = dict[str, Estimate]
"""By method. The best has 1, with no interval."""


def shares_of_skill(
    ranking: Ranking, scoring: Scoring, results: list[Predictions], constant: Predictions
) -> Shares:
    """Empty unless there are several methods, and the best clearly beats the constant."""
    models = {each.request.method: each for each in results if len(each.rows(ranking.split))}
    if len(models) < 2 or CONSTANT not in ranking.beaten:
        return {}
    gains = {name: scoring.gain(each, constant, ranking.score) for name, each in models.items()}
    best = models.pop(ranking.best)
    leads = {name: scoring.gain(best, each, ranking.score) for name, each in models.items()}
    return _shares(ranking.best, gains, leads)


def shares_of_accuracy(cards: list[Scorecard], split: SplitKind, data: Dataset) -> Shares:
    """The paper's own figure. It is relative to the most accurate method, ranked first or not."""
    scores = {card.method: card.overall.get(split, {}).get("accuracy") for card in cards}
    known = {name: each for name, each in scores.items() if each and not math.isnan(each.value)}
    if len(known) < 2:
        return {}
    models = {card.method: card.predictions for card in cards}
    best, *others = sorted(known, key=lambda name: -known[name].value)
    leads = {n: paired_gain(models[best], models[n], data, split, "accuracy") for n in others}
    return _shares(best, known, leads) if known[best].value else {}


def _shares(best: str, scores: dict[str, Estimate], leads: dict[str, Estimate]) -> Shares:
    found = {
        name: _share(scores[name], scores[best], lead).allowing_for_choice(len(leads), "above")
        for name, lead in leads.items()
        if not math.isnan(lead.value)
    }
    return {best: Estimate(1.0, n=scores[best].n), **found}


def _share(own: Estimate, best: Estimate, lead: Estimate) -> Estimate:
    """1 − lead / best, with Fieller's interval, which still holds where `best` is uncertain.

    `lead` is best − own on the rows that both scored. The three errors give their covariance.
    """
    value, z = 1 - lead.value / best.value, critical_value(lead.units)
    of_own, of_best, of_lead = (each.standard_error**2 for each in (own, best, lead))
    most = math.sqrt(of_lead * of_best)
    covariance = float(np.clip((of_lead + of_best - of_own) / 2, -most, most))
    # The ratios r for which lead − r × best is within z errors of 0: a r² − 2 b r + c ≤ 0.
    a = best.value**2 - z**2 * of_best
    b = lead.value * best.value - z**2 * covariance
    c = lead.value**2 - z**2 * of_lead
    if not a > 0 or math.isnan(b):
        return Estimate(value, n=lead.n)
    half = math.sqrt(max(0.0, b**2 - a * c))
    return Estimate(value, 1 - (b + half) / a, 1 - (b - half) / a, n=lead.n)
