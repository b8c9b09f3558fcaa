"""Puts the section together, with the faults that a simple rule finds: ids, copies, constants."""

from dataclasses import replace

import pandas as pd

from auditor.api import (
    DETERMINED,
    CheckContext,
    Dataset,
    Estimate,
    Finding,
    Identifier,
    Measure,
    Section,
    format_names,
    share_between_environments,
    with_unlabelled,
)
from auditor_plugins.checks.data_quality import DataSettings, leaks
from auditor_plugins.checks.data_quality.missingness import Sites, missingness
from auditor_plugins.checks.data_quality.overlap import overlap
from auditor_plugins.checks.data_quality.placeholders import placeholder_findings

_OVERLAP = "subject-overlap"
_MOST_COPIES = 0.05
_FAULTS = {
    "site-determines-target": "an outcome that follows from the environment",
    "leak": "columns that give the target away",
    "identifier": "ids among the inputs",
    "duplicate-rows": "rows that are copies of others",
    "subject-overlap": "subjects in more than one environment",
    "missingness-shift": "blanks that depend on the environment",
    "placeholder": "numbers that stand for blanks",
    "poor-overlap": "environments with inputs unlike the others'",
}


def data_section(data: Dataset, settings: DataSettings, context: CheckContext) -> Section:
    # A model's learned features are meant to predict, and are often 0: only their overlap counts.
    everything = data.x
    data = replace(data, x=everything.drop(columns=list(data.roles.embedding)))
    ids = [each.column for each in data.identifiers if each.kind != "people"]

    findings = _site_determines_target(data)
    if not data.x.columns.empty:
        limit = settings.leak_error if data.classes else settings.leak_variance
        findings += leaks.leak_findings(data, limit, context.seed) + _identifiers(data)
        if len(data) > leaks.MOST_ROWS:
            context.note(f"Leaks were looked for in {leaks.MOST_ROWS:,} sampled rows.")
    findings += _duplicate_rows(data)
    parts = [Section(findings=tuple(findings)), _subject_overlap(data)]

    # The rest needs no outcome, so it also covers the environments that have none.
    data = with_unlabelled(replace(data, x=everything))
    inputs = data.x.drop(columns=ids, errors="ignore")
    confounders = data.z.drop(columns=data.x.columns, errors="ignore")
    columns = pd.concat([inputs.drop(columns=list(data.roles.embedding)), confounders], axis=1)
    sites, alpha = Sites.of(data.environment, data.subjects), context.alpha / 3
    if not columns.columns.empty:
        odd = placeholder_findings(columns, data, sites, alpha) + _constant_columns(columns)
        parts.append(Section(findings=tuple(odd)))
        parts.append(missingness(columns, data, sites, settings.missingness_minimum, alpha))
    if len(data.environments) > 1 and not inputs.columns.empty:
        parts.append(overlap(inputs, data, settings.least_overlap, alpha, context))

    findings = [finding for part in parts for finding in part.findings]
    if not findings:
        message = "There are no covariates or confounders to check."
        return Section.only("leak", "not_applicable", message)
    return Section(
        summary=_summary(findings),
        findings=tuple(findings),
        measures=tuple(measure for part in parts for measure in part.measures),
        blocks=tuple(block for part in parts for block in part.blocks),
    )


def _site_determines_target(data: Dataset) -> list[Finding]:
    if (share := share_between_environments(data)) < DETERMINED:
        return []
    message = (
        f'"{data.roles.environment}" alone accounts for {share:.0%} of the variation in '
        f'"{data.roles.target}". A model that only recognises the environment would score well, '
        "and these rows cannot tell it from one that has learned the outcome."
    )
    advice = "Collect cases with different outcomes within each environment."
    code = "site-determines-target"
    return [Finding(code=code, outcome="concern", message=message, advice=advice)]


def _identifiers(data: Dataset) -> list[Finding]:
    inputs = [each for each in data.identifiers if each.column in data.x]
    inputs.sort(key=lambda each: each.kind != "subject")
    clear = Finding(code="identifier", outcome="clear", message="No covariate looks like an id.")
    return [_id_concern(each) for each in inputs if each.kind != "people"] if inputs else [clear]


def _id_concern(found: Identifier) -> Finding:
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


def _subject_overlap(data: Dataset) -> Section:
    suspected = next((each.column for each in data.identifiers if each.kind == "subject"), None)
    column = data.roles.subject or suspected
    if column is None or len(data.environments) < 2:
        return Section()
    side = data.is_held_out if data.held_out else data.environment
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


def _duplicate_rows(data: Dataset) -> list[Finding]:
    if (copies := data.copies) <= _MOST_COPIES * len(data):
        return []
    message = (
        f"{copies:,} of {len(data):,} rows repeat another row in every input and the target. The "
        "audit counts each once in its tests, but a validation that does not will look too good."
    )
    return [Finding(code="duplicate-rows", outcome="concern", message=message)]


def _constant_columns(columns: pd.DataFrame) -> list[Finding]:
    same = [str(name) for name, values in columns.items() if values.nunique(dropna=False) == 1]
    blank = [name for name in same if not columns[name].count()]
    constant = [name for name in same if name not in blank]
    return [
        Finding(
            code=f"{what}-column",
            outcome="not_applicable",
            feature=names[0] if len(names) == 1 else None,
            message=f"No model can use what is {what} in every row: {format_names(names)}.",
        )
        for what, names in (("blank", blank), ("constant", constant))
        if names
    ]


def _summary(findings: list[Finding]) -> str:
    faults = list(dict.fromkeys(_FAULTS[f.code] for f in findings if f.outcome == "concern"))
    if not faults:
        if any(finding.outcome == "inconclusive" for finding in findings):
            return "No fault was found in the data, though not all could be ruled out."
        return "No fault was found in the data."
    listed = " and ".join(filter(None, [", ".join(faults[:-1]), faults[-1]]))
    return f"The data has {listed}. Read the rest of the report with that in mind."
