"""How much worse a model does in a new environment than in those it was trained on."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from auditor.api import (
    Dataset,
    Estimate,
    Finding,
    Outcome,
    Predictions,
    SplitKind,
    format_names,
    format_number,
    judge_all,
)
from auditor.api.scorecard import Scorecard, Scores, score_direction, score_predictions
from auditor.api.stats import FEWEST_UNITS, LOSSES, SCORE_NAMES


@dataclass(frozen=True)
class Drop:
    """`size` is positive when the new environment is worse. For `mse` it is a share of Var(y)."""

    method: str
    environment: int | None
    """None for several left-out environments together."""
    left_out: tuple[int, ...]
    score: str
    home: float
    away: float
    size: Estimate
    outcome: Outcome = "inconclusive"


def find_drops(
    results: list[Predictions], data: Dataset, minimum: float, alpha: float
) -> list[Drop]:
    """Holm's correction runs over every method, environment and score that could be tested."""
    task, drops = data.task, []
    scales = {name: score_direction(name) / task.size_of(name, data.y) for name in task.drop_scores}
    for predictions in results:
        method = predictions.request.method
        for place, left_out, home, away in _comparisons(predictions, data):
            for score in (name for name in home if name in away):
                size = _drop(home[score], away[score], scales[score])
                ends = home[score].value, away[score].value
                drops.append(Drop(method, place, left_out, score, *ends, size))
    testable = {at: drop.size for at, drop in enumerate(drops) if not math.isnan(drop.size.p_value)}
    for at, outcome in judge_all(testable, minimum, alpha).items():
        drops[at] = replace(drops[at], outcome=outcome)
    return drops


def _comparisons(
    predictions: Predictions, data: Dataset
) -> Iterator[tuple[int | None, tuple[int, ...], Scores, Scores]]:
    """The environment, all that were left out with it, and the scores at home and there."""

    def scores(fits: Predictions, kind: SplitKind, environments: Iterable[int]) -> Scores:
        among = np.isin(data.environment, list(environments))
        return score_predictions(fits, data, kind, data.task.drop_scores, among)

    everywhere = range(len(data.environments))
    for left_out in (fit.split.left_out for fit in predictions.fits if fit.split.kind == "ood"):
        fits = predictions.leaving_out(left_out)
        home = scores(fits, "id", everywhere)
        if len(left_out) > 1:
            yield None, left_out, home, scores(fits, "ood", left_out)
        for code in left_out:
            yield code, left_out, home, scores(fits, "ood", [code])
    # Where a user's model was trained is unknown unless something is held out. Then each
    # environment can only be compared with the others.
    if predictions.supplied and not data.held_out:
        for code in everywhere:
            rest = scores(predictions, "id", set(everywhere) - {code})
            yield code, (code,), rest, scores(predictions, "id", [code])


def _drop(home: Estimate, away: Estimate, scale: float) -> Estimate:
    """Home less away, times `scale`, with the p-value of its being positive."""
    size = replace((home - away).unpaired().unless_few_units() * scale, n=away.n)
    if math.isnan(size.high):
        return size
    # A small side that was lucky also looks steady. So the test takes the larger of the observed
    # variance and the one that both sides would have if they were alike.
    errors, units = np.array([[side.standard_error, side.units] for side in (home, away)]).T
    if_alike = ((errors * units) ** 2).sum() / units.sum() * (1 / units).sum()
    return size.tested("above", least_error=abs(scale) * math.sqrt(if_alike))


def _place_name(drop: Drop, data: Dataset) -> str:
    if drop.environment is not None:
        return format_names([data.environments[drop.environment]])
    return format_names((data.environments[code] for code in drop.left_out), most=3) + " together"


def drop_finding(card: Scorecard, drops: list[Drop], data: Dataset, minimum: float) -> Finding:
    """The one finding about the card's method."""
    method = card.method
    drops = [drop for drop in drops if drop.method == method]

    def finding(outcome: Outcome, message: str) -> Finding:
        return Finding(code="performance-drop", outcome=outcome, message=message, method=method)

    new = "a new environment"
    home = "where it was trained"
    if method in data.supplied:
        new = "a held-out environment" if data.held_out else "one environment than in the others"
        home = "in the other rows"
    if not data.roles.environment:
        return finding(
            "not_applicable", f"With no environment, {method} was not tried in a new one."
        )
    if len(data.environments) == 1:
        message = f"Only one environment can be scored, so {method} was not tried in a new one."
        return finding("inconclusive", message)
    if concerns := [drop for drop in drops if drop.outcome == "concern"]:
        worst = max(concerns, key=lambda drop: (drop.environment is not None, drop.size.low))
        others = {_place_name(d, data) for d in concerns if d.environment is not None}
        others.discard(_place_name(worst, data))
        also = f" It also drops in {len(others)} more." if len(others) > 3 else ""
        if 0 < len(others) <= 3:
            also = f" It also drops in {' and '.join(sorted(others))}."
        message = f"The model {method} does worse in {new}. {_describe(worst, data, home)}{also}"
        return finding("concern", message)
    tested = [drop for drop in drops if not math.isnan(drop.size.high)]
    if not tested:
        return finding(
            "inconclusive",
            f"Whether {method} does worse in {new} could not be tested: that takes at least "
            f"{FEWEST_UNITS} independent rows on each side.",
        )
    untried = set(data.held_out or range(len(data.environments))) - {d.environment for d in drops}
    if not untried and all(drop.outcome == "clear" for drop in drops):
        no_worse = f"{method} does no worse in {new}"
        if not card.beats_guessing(data):
            doubt = "it had nothing to lose: it is not clearly better than guessing"
        elif method in data.supplied and data.roles.trained_on == "all":
            doubt = "it was trained on all these rows, so that says nothing of a new one"
        else:
            return finding("clear", f"{no_worse}: any drop is below {format_number(minimum)}.")
        return finding("inconclusive", f"{no_worse}, but {doubt}.")
    widest = max(tested, key=lambda drop: drop.size.high)
    message = f"That {method} does worse in {new} is neither shown nor ruled out. "
    message += _describe(widest, data, home)
    if untried or len(tested) < len(drops):
        message += " Some environments could not be tested in full."
    return finding("inconclusive", message)


def _describe(drop: Drop, data: Dataset, home: str) -> str:
    size = drop.size
    change = "a rise of {} times the target's variance" if drop.score in LOSSES else "a drop of {}"
    return (
        f"In {_place_name(drop, data)} its {SCORE_NAMES[drop.score]} is "
        f"{format_number(drop.away)}, against {format_number(drop.home)} {home} "
        f"({change.format(format_number(size.value))}, 95% interval "
        f"{format_number(size.low)} to {format_number(size.high)})."
    )
