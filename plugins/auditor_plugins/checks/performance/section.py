"""Puts the section together."""

from dataclasses import replace

import numpy as np
import pandas as pd

from auditor.api import CheckContext, Dataset, Finding, Measure, Section, format_names
from auditor_plugins.checks.performance import findings
from auditor_plugins.checks.performance.drops import find_drops
from auditor_plugins.checks.performance.exhibits import exhibits
from auditor_plugins.checks.performance.scorecard import Scorecard, constant_predictions

_MARGINALISED = (
    " The refit is scored without what the confounders predict, which it omits on purpose."
)


def performance_section(data: Dataset, minimum: float, context: CheckContext) -> Section:
    results = list(context.predictions.values())
    if not results:
        message = "No method was run, so there is nothing to score."
        nothing = Finding(code="performance-drop", outcome="not_applicable", message=message)
        return Section(findings=(nothing,))

    splits = context.splits
    if not all(predictions.supplied for predictions in results):
        _note_unseen_levels(data, context)
    else:
        known = np.flatnonzero(~np.isin(data.environment, data.held_out))
        splits = tuple(replace(fit.split, train=known) for fit in results[0].fits)
    data = data.without_inputs()
    cards = [Scorecard.of(predictions, data, context) for predictions in results]
    constant = Scorecard.of(constant_predictions(data, splits), data, context)
    drops = [drop for predictions in results for drop in find_drops(predictions, data, context)]
    judged = findings.judge_drops(drops, minimum, context.alpha)
    verdicts = [
        findings.drop_finding(
            card.method,
            [each for each in judged if each.drop.method == card.method],
            data,
            minimum,
            findings.beats_guessing(card, data),
        )
        for card in cards
    ]
    measures = [measure for card in (*cards, constant) for measure in card.measures(data)]
    measures += [
        Measure.of(
            f"{drop.score}_drop",
            drop.size,
            method=drop.method,
            environment=None if drop.environment is None else data.environments[drop.environment],
        )
        for drop in drops
        if drop.environment is not None or data.held_out
    ]
    controlled = bool(data.roles.confounders) and any(each.marginalised for each in results)
    return Section(
        summary=findings.summary(cards, constant, data) + _MARGINALISED * controlled,
        findings=(*verdicts, *findings.undefined_findings(cards, data)),
        measures=tuple(measures),
        blocks=tuple(exhibits([*cards, constant], judged, data)),
    )


def _note_unseen_levels(data: Dataset, context: CheckContext) -> None:
    affected = np.zeros(len(data), dtype=bool)
    columns = []
    for name, values in data.x.items():
        if not isinstance(values.dtype, pd.CategoricalDtype):
            continue
        codes = values.cat.codes.to_numpy()
        for split in (split for split in context.splits if split.kind == "ood"):
            unseen = (codes[split.test] >= 0) & ~np.isin(codes[split.test], codes[split.train])
            affected[split.test[unseen]] = True
            columns += [str(name)] * bool(unseen.any())
    if columns:
        context.note(
            f"{affected.sum():,} rows of left-out environments have a category that training never "
            f"saw, in {format_names(dict.fromkeys(columns))}. They were predicted and scored."
        )
