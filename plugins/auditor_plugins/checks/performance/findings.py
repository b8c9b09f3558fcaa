"""What the drops and scores mean, in words."""

import math
from dataclasses import dataclass

from auditor.api import (
    Dataset,
    Finding,
    Outcome,
    SplitKind,
    format_estimate,
    format_names,
    format_number,
    holm,
    judge,
)
from auditor.api.stats import FEWEST_UNITS
from auditor_plugins.checks.performance.drops import Drop
from auditor_plugins.checks.performance.scorecard import SCORE_NAMES, Scorecard, heading


@dataclass(frozen=True)
class JudgedDrop:
    drop: Drop
    outcome: Outcome


def judge_drops(drops: list[Drop], minimum: float, alpha: float) -> list[JudgedDrop]:
    """Holm's correction runs over every method, environment and score that could be tested."""
    testable = [drop for drop in drops if not math.isnan(drop.size.p_value)]
    rejected = dict(
        zip(map(id, testable), holm([d.size.p_value for d in testable], alpha), strict=True)
    )
    return [JudgedDrop(d, judge(d.size, rejected.get(id(d), False), minimum)) for d in drops]


def place_name(drop: Drop, data: Dataset) -> str:
    if drop.environment is not None:
        return format_names([data.environments[drop.environment]])
    return format_names((data.environments[code] for code in drop.left_out), most=3) + " together"


def drop_finding(
    method: str, judged: list[JudgedDrop], data: Dataset, minimum: float, learned: bool
) -> Finding:
    """One finding for a method, from its own drops. `learned` says whether it beat guessing."""

    def finding(outcome: Outcome, message: str, advice: str | None = None) -> Finding:
        return Finding(
            code="performance-drop", outcome=outcome, message=message, advice=advice, method=method
        )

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
    concerns = [each.drop for each in judged if each.outcome == "concern"]
    if concerns:
        worst = max(concerns, key=lambda drop: (drop.environment is not None, drop.size.low))
        others = {place_name(d, data) for d in concerns if d.environment is not None}
        others.discard(place_name(worst, data))
        also = f" It also drops in {len(others)} more." if len(others) > 3 else ""
        if 0 < len(others) <= 3:
            also = f" It also drops in {' and '.join(sorted(others))}."
        return finding(
            "concern",
            f"The model {method} does worse in {new}. {_describe(worst, data, home)}{also}",
            "Plan on the scores of the worse environments, not on the average, and test in each "
            "new environment before use.",
        )
    tested = [each.drop for each in judged if not math.isnan(each.drop.size.high)]
    if not tested:
        return finding(
            "inconclusive",
            f"Whether {method} does worse in {new} could not be tested: that takes at least "
            f"{FEWEST_UNITS} independent rows on each side.",
        )
    covered = {each.drop.environment for each in judged}
    untried = set(data.held_out or range(len(data.environments))) - covered
    if not untried and all(each.outcome == "clear" for each in judged):
        if not learned:
            return finding(
                "inconclusive",
                f"{method} does no worse in {new}, but it had nothing to lose: it is not clearly "
                "better than guessing.",
            )
        if method in data.supplied and data.roles.trained_on == "all":
            return finding(
                "inconclusive",
                f"{method} does no worse in {new}, but it was trained on all these rows, so that "
                "says nothing of a new one.",
            )
        return finding(
            "clear", f"{method} does no worse in {new}: any drop is below {format_number(minimum)}."
        )
    widest = max(tested, key=lambda drop: drop.size.high)
    partly = " Some environments could not be tested in full." * (
        len(tested) < len(judged) or bool(untried)
    )
    return finding(
        "inconclusive",
        f"That {method} does worse in {new} is neither shown nor ruled out. "
        f"{_describe(widest, data, home)}{partly}",
    )


def _describe(drop: Drop, data: Dataset, home: str) -> str:
    size = drop.size
    change = "a drop of {}" if data.classes else "a rise of {} times the target's variance"
    return (
        f"In {place_name(drop, data)} its {SCORE_NAMES[drop.score]} is "
        f"{format_number(drop.away.value)}, against {format_number(drop.home.value)} {home} "
        f"({change.format(format_number(size.value))}, 95% interval "
        f"{format_number(size.low)} to {format_number(size.high)})."
    )


def beats_guessing(card: Scorecard, data: Dataset) -> bool:
    if "id" not in card.overall:
        return False
    scores = card.overall["id"]
    if not data.classes:
        return scores["r2"].low > 0
    if "auc" in scores:
        return scores["auc"].low > 0.5
    return scores["balanced_accuracy"].low > 1 / len(data.classes)


def undefined_findings(cards: list[Scorecard], data: Dataset) -> list[Finding]:
    """The reason for every undefined score."""
    cells = [(None, scores) for card in cards for scores in card.overall.values()]
    own = [(data.environments[c], s) for card in cards for (_, c), s in card.by_environment.items()]
    reasons: dict[tuple[str | None, str], list[str]] = {}
    for environment, scores in (*cells, *own):
        for name, estimate in scores.items():
            if estimate.undefined_because:
                reasons.setdefault((environment, estimate.undefined_because), []).append(name)
    return [
        Finding(
            code="undefined-score",
            outcome="not_applicable",
            environment=environment,
            message=(
                f"There is no {' or '.join(SCORE_NAMES[name] for name in dict.fromkeys(names))} "
                f"for {format_names([environment]) if environment else 'these rows'}: {reason}."
            ),
        )
        for (environment, reason), names in reasons.items()
    ]


def summary(cards: list[Scorecard], constant: Scorecard, data: Dataset) -> str:
    places: dict[SplitKind, str] = {"id": "in distribution", "ood": "in new environments"}
    if not data.supplied:
        places["id"] = "on unseen rows" + " of the training environments" * bool(
            data.roles.environment
        )
    sentences = []
    for score in dict.fromkeys(card.headline for card in cards):
        for kind, place in places.items():
            values = [
                f"{format_estimate(card.overall[kind][score])} for {card.method}"
                for card in cards
                if card.headline == score and kind in card.overall
            ]
            baseline = constant.overall.get(kind, {}).get(score)
            guess = (
                f"; always guessing the same gives {format_number(baseline.value)}"
                if baseline
                else ""
            )
            if values:
                sentences.append(f"{heading(score)} {place} is {', '.join(values)}{guess}.")
    if "ood" in constant.overall and not data.supplied:
        sentences.append(
            "The guess is each model's own training average, so it can miss elsewhere."
        )
    if data.supplied:
        sentences.append(data.roles.training_statement)
    return " ".join(sentences)
