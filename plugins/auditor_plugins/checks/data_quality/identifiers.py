"""Inputs that name a row or a subject, and subjects with rows in more than one environment."""

import numpy as np
import pandas as pd

from auditor.api import Dataset, Estimate, Finding, Identifier, Measure, Section

_OVERLAP = "subject-overlap"


def identifier_findings(data: Dataset) -> list[Finding]:
    inputs = [each for each in data.identifiers if each.column in data.x]
    inputs.sort(key=lambda each: each.kind != "subject")
    clear = Finding(code="identifier", outcome="clear", message="No covariate looks like an id.")
    return [_concern(each) for each in inputs if each.kind != "people"] if inputs else [clear]


def _concern(found: Identifier) -> Finding:
    meaning, advice = "A model can use it only to recall rows, or their order.", None
    if found.kind == "subject":
        meaning = (
            "Untagged, it lets one subject's rows be both trained on and scored, which makes "
            "scores too good."
        )
        advice = _tag_it(found.column)
    return Finding(
        code="identifier",
        outcome="concern",
        feature=found.column,
        message=f'"{found.column}" {found.sign}. {meaning}',
        advice=advice,
    )


def _tag_it(column: str) -> str:
    return f'If "{column}" names subjects, tag it as the subject (--subject).'


def subject_overlap(data: Dataset) -> Section:
    suspected = next((each.column for each in data.identifiers if each.kind == "subject"), None)
    column = data.roles.subject or suspected
    if column is None or len(data.environments) < 2:
        return Section()
    side = np.isin(data.environment, data.held_out) if data.held_out else data.environment
    sides = pd.Series(side).groupby(data.subjects).nunique()
    count = int((sides > 1).sum())
    where = "on both sides: in training and held-out environments"
    if not data.held_out:
        where = "in more than one environment"
    measure = Measure.of("subject_overlap", Estimate(count, n=len(sides)), "subjects")
    if not count:
        message = f'No subject in "{column}" has rows {where}.'
        clear = Finding(code=_OVERLAP, outcome="clear", message=message)
        return Section(findings=(clear,), measures=(measure,))

    message = f'{count:,} of the {len(sides):,} subjects in "{column}" have rows {where}. '
    if data.roles.subject:
        message += (
            "This audit keeps them out of training when it scores them, but a model that was "
            "trained on whole environments has already seen them."
        )
        advice = None
    else:
        message += "If they are the same people, a model is scored on some that it has seen."
        advice = _tag_it(column)
    finding = Finding(
        code=_OVERLAP, outcome="concern", message=message, advice=advice, feature=suspected
    )
    return Section(findings=(finding,), measures=(measure,))
