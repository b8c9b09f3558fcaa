"""The section's charts and tables."""

from collections import Counter

from auditor.api import (
    Block,
    Dataset,
    Estimate,
    Interval,
    IntervalChart,
    SplitKind,
    TableBlock,
    format_estimate,
    format_names,
    format_number,
)
from auditor_plugins.checks.performance.scorecard import SCORE_NAMES
from auditor_plugins.checks.tiers.findings import headline
from auditor_plugins.checks.tiers.sets import SET_NAMES
from auditor_plugins.checks.tiers.signs import SIGNS
from auditor_plugins.checks.tiers.trials import Trial

_SPLITS = {"id": "In distribution", "ood": "Out of distribution"}
_MOST_PLACES = 6


def exhibits(trials: list[Trial], data: Dataset) -> list[Block]:
    score, kinds = headline(data), list(trials[0].card.overall)
    name = SCORE_NAMES[score]
    places: list[tuple[str, SplitKind, int | None]] = [
        (_SPLITS[kind].lower(), kind, None) for kind in kinds
    ]
    new = [code for kind, code in trials[0].card.by_environment if kind == "ood"]
    if 1 < len(new) <= _MOST_PLACES:
        places += [(f'in "{data.environments[code]}"', "ood", code) for code in new]
    shown = "accuracy" if data.classes else "mse"
    chart = IntervalChart(
        title="Each covariate set, in and out of distribution",
        caption=(
            "Every method was trained again on each set. A named environment was left out of "
            f"training. {'Higher' if data.classes else 'Lower'} is better, and bars are 95% "
            "intervals."
        ),
        axis=SCORE_NAMES[shown].capitalize(),
        intervals=tuple(
            Interval.of(
                f"{trial.method}, {place}", SET_NAMES[trial.key], trial.scores(kind, code)[shown]
            )
            for trial in trials
            for place, kind, code in places
        ),
    )
    differences = TableBlock(
        title="Difference from using all covariates",
        caption=(
            f"The change in {name} on the same rows, with its 95% interval. Positive favours the "
            "smaller set. The intervals take the fitted models as given."
        ),
        columns=("Method", "Set", *(_SPLITS[kind] for kind in kinds)),
        rows=tuple(
            (t.method, SET_NAMES[t.key], *(format_estimate(t.gains[kind]) for kind in kinds))
            for t in trials
            if t.gains
        ),
    )
    return [chart, differences, _contents(trials, data)]


def _contents(trials: list[Trial], data: Dataset) -> TableBlock:
    rows, caption = [], ""
    for key, trial in {trial.key: trial for trial in trials if trial.key}.items():
        fits = trial.predictions.fits
        text = format_names(fits[0].covariates, 12)
        if key == "stable":
            dropped = Counter(c for fit in fits for c in data.x.columns if c not in fit.covariates)
            counts = [
                f'"{c}" ({times} of {len(fits)} fits)' for c, times in dropped.most_common(12)
            ]
            more = f" and {len(dropped) - len(counts)} more" * (len(dropped) > len(counts))
            text = f"All but {', '.join(counts)}{more}" if dropped else "All: no fit dropped any"
            caption = (
                "Each fit chooses its stable set from its own training rows, and keeps the "
                "steadiest covariate if every effect changes."
            )
        rows.append((SET_NAMES[key], text))
    return TableBlock(
        title="What each set holds",
        caption=caption,
        columns=("Set", "Covariates"),
        rows=tuple(rows),
    )


def sign_table(consistency: dict[str, dict[str, Estimate]]) -> TableBlock:
    return TableBlock(
        title="Sign consistency",
        caption=(
            "Going from a smaller tier to a larger one, in and out of distribution: the share of "
            "steps in which a term moves the way that adds predictive information. It is a count "
            "of a few signs, with no interval, so a term near zero gives an arbitrary share. A "
            "term about environments is undefined where each fit scored only one."
        ),
        columns=("Term", *consistency),
        rows=tuple(
            (
                name.replace("_", " ").capitalize(),
                *(_share(shares.get(name)) for shares in consistency.values()),
            )
            for name in SIGNS
        ),
    )


def _share(estimate: Estimate | None) -> str:
    if estimate is None:
        return format_number(None)
    return f"{round(estimate.value * estimate.n)} of {estimate.n}"
