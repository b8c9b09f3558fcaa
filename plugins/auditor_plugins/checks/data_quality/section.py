"""Puts the section together, with the faults that a simple rule finds: ids, copies, constants."""

from dataclasses import replace

import pandas as pd

from auditor.api import (
    DETERMINED,
    Action,
    CheckContext,
    Dataset,
    Estimate,
    Finding,
    Identifier,
    Measure,
    Outcome,
    Section,
    format_names,
    share_between_environments,
    with_unlabelled,
)
from auditor_plugins.checks.data_quality import DataSettings, leaks
from auditor_plugins.checks.data_quality.bad_scans import bad_scan_findings
from auditor_plugins.checks.data_quality.constant_outcome import constant_outcome_findings
from auditor_plugins.checks.data_quality.missingness import Sites, missingness
from auditor_plugins.checks.data_quality.overlap import overlap
from auditor_plugins.checks.data_quality.placeholders import placeholder_findings

_MAY_INFLATE = "The same subjects appear in several environments, which may inflate the scores"
_OVERLAP = "subject-overlap"
_MOST_COPIES = 0.05
_FAULTS = {
    "site-determines-target": "an outcome that follows from the environment",
    "leak": "inputs that may give the outcome away",
    "stuck-outcome": "periods with only one outcome",
    "identifier": "ids among the inputs",
    "duplicate-rows": "rows that are copies of others",
    "bad-scan": "scans that look faulty or repeated",
    "subject-overlap": "subjects in more than one environment",
    "constant-outcome": "large groups with only one outcome",
    "placeholder": "numbers that seem to stand for blanks",
    "missingness-shift": "blanks that depend on the environment",
    "poor-overlap": "environments with inputs unlike the others'",
}


def data_section(data: Dataset, settings: DataSettings, context: CheckContext) -> Section:
    # A model's learned features are meant to predict, and are often 0: only their overlap counts.
    everything, alpha = data.x, context.alpha / 4
    regions = data.arrays.regions.columns if data.arrays and data.arrays.regions else ()
    features = [*data.roles.embedding, *regions]
    data = replace(data, x=everything.drop(columns=features, errors="ignore"))

    findings = _site_determines_target(data)
    explained = set(data.roles.environment_columns) if findings else set()
    findings += bad_scan_findings(data.arrays, data.roles.subject)
    if data.x.columns.empty:
        findings.append(_nothing_to_leak(data))
    else:
        findings += leaks.leak_findings(data, settings, context.seed) + _identifiers(data)
        if data.arrays is not None:
            findings = [_table_only(each) for each in findings]
        if len(data) > leaks.MOST_ROWS:
            context.note(f"Leaks were looked for in {leaks.MOST_ROWS:,} sampled rows.")
    explained |= {str(f.feature) for f in findings if (f.code, f.outcome) == ("leak", "concern")}
    followed = context.followed.data if context.followed else None
    findings += constant_outcome_findings(data, explained, alpha, context.seed, followed)

    # The rest needs no outcome, so it also covers censored rows, and environments that have none.
    if followed:
        everything, data = followed.x, replace(followed, x=followed.x[data.x.columns])
    parts = [Section(findings=(*findings, *_duplicate_rows(data))), _subject_overlap(data)]
    rows = with_unlabelled(replace(data, x=everything))
    ids = [each.column for each in data.identifiers if each.kind != "people"]
    inputs = rows.x.drop(columns=[*ids, *data.nested], errors="ignore")
    confounders = rows.z.drop(columns=[*rows.x.columns, *data.nested], errors="ignore")
    columns = pd.concat([inputs.drop(columns=features, errors="ignore"), confounders], axis=1)
    sites = Sites.of(rows.environment, rows.clusters, rows.weight)
    if not columns.columns.empty:
        odd = placeholder_findings(columns, data, sites, alpha) + _constant_columns(columns)
        parts.append(Section(findings=tuple(odd)))
        parts.append(missingness(columns, rows, sites, settings.missingness_minimum, alpha))
    if len(rows.environments) > 1 and not inputs.columns.empty:
        labelled = len(data.environments)
        parts.append(overlap(inputs, rows, labelled, settings.least_overlap, alpha, context))

    findings = [finding for part in parts for finding in part.findings]
    return Section(
        summary=_summary(findings, has_covariates=not data.x.columns.empty),
        findings=tuple(findings),
        measures=tuple(measure for part in parts for measure in part.measures),
        blocks=tuple(block for part in parts for block in part.blocks),
    )


def _nothing_to_leak(data: Dataset) -> Finding:
    brief = "The table has no covariate that could give the outcome away."
    if data.arrays is not None:
        brief = "The scans are the only inputs, and they are not searched for leaks."
        return Finding(code="leak", outcome="not_applicable", message=brief, brief=brief)
    if data.roles.embedding:
        brief = f"{brief[:-1]}; an embedding is not searched for leaks."
    elif data.supplied or data.roles.predictions:
        brief = f"{brief[:-1]}; the inputs behind the predictions could not be checked."
    return Finding(code="leak", outcome="clear", message=brief, brief=brief)


def _table_only(finding: Finding) -> Finding:
    """Beside scans, a clear finding on leaks says that it does not cover them."""
    if (finding.code, finding.outcome) != ("leak", "clear"):
        return finding
    limit = "; the scans are not searched for leaks."
    texts = {"message": finding.message, "brief": finding.brief or finding.message}
    return finding.model_copy(update={key: text[:-1] + limit for key, text in texts.items()})


def _site_determines_target(data: Dataset) -> list[Finding]:
    if (share := share_between_environments(data)) < DETERMINED:
        return []
    brief = (
        f'"{data.roles.environment_name}" alone accounts for {share:.0%} of the variation in '
        f'"{data.roles.target}", so a model that only recognises the environment would score well.'
    )
    return [
        Finding(
            code="site-determines-target",
            outcome="concern",
            message=f"{brief} These rows cannot tell it from one that has learned the outcome.",
            brief=brief,
            advice="Collect cases with different outcomes within each environment.",
        )
    ]


def _identifiers(data: Dataset) -> list[Finding]:
    inputs = [each for each in data.identifiers if each.column in data.x and each.kind != "people"]
    inputs.sort(key=lambda each: each.kind != "subject")
    brief = "No input looks like an id of rows or subjects."
    clear = Finding(code="identifier", outcome="clear", message=brief, brief=brief)
    return [_id_concern(each) for each in inputs] or [clear]


def _id_concern(found: Identifier) -> Finding:
    meaning, advice = "A model can use it only to recall rows, or their order.", None
    actions = [Action.ignore(found.column, "Ignore these ids")]
    if found.kind == "subject":
        actions.insert(0, Action.tag_as_subject(found.column))
        meaning = (
            "Untagged, it lets one subject's rows be both trained on and scored, which can make "
            "scores too good."
        )
        advice = _tag_it(found.column)
    return Finding(
        code="identifier",
        outcome="concern",
        feature=found.column,
        message=f'"{found.column}" {found.sign}. {meaning}',
        brief=f'The input "{found.column}" {found.sign}.',
        advice=advice,
        actions=tuple(actions),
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
        clear = Finding(code=_OVERLAP, outcome="clear", message=message, brief=message)
        return Section(findings=(clear,), measures=(measure,))

    brief = f'{count:,} of the {len(sides):,} subjects in "{column}" have rows {where}.'
    message = f"{brief} "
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
        code=_OVERLAP,
        outcome="concern",
        message=message,
        brief=brief,
        headline=None if data.roles.subject else _MAY_INFLATE,
        advice=advice,
        feature=suspected,
        actions=(Action.tag_as_subject(column),) if advice else (),
    )
    return Section(findings=(finding,), measures=(measure,))


def _duplicate_rows(data: Dataset) -> list[Finding]:
    if (copies := data.copies) <= _MOST_COPIES * len(data):
        return []
    brief = f"{copies:,} of {len(data):,} rows repeat another row in every input and the target."
    message = (
        f"{brief} The audit counts each once in its tests, but a validation that does not will "
        "look too good."
    )
    return [Finding(code="duplicate-rows", outcome="concern", message=message, brief=brief)]


def _constant_columns(columns: pd.DataFrame) -> list[Finding]:
    same = list(map(str, columns))
    # Most columns vary within their first rows, which spares counting the values of a long table.
    for rows in (columns.head(100), columns):
        same = [name for name in same if rows[name].nunique(dropna=False) == 1]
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


def _summary(findings: list[Finding], has_covariates: bool) -> str:
    """What was found, or else what was looked for."""

    def codes(outcome: Outcome) -> set[str]:
        return {each.code for each in findings if each.outcome == outcome}

    def listed(chosen: set[str], word: str) -> str:
        faults = [fault for code, fault in _FAULTS.items() if code in chosen]
        return f" {word} ".join(filter(None, [", ".join(faults[:-1]), *faults[-1:]]))

    if concerns := codes("concern"):
        return f"The data has {listed(concerns, 'and')}. Read the rest with that in mind."
    unsettled = codes("inconclusive")
    absent = codes("clear") - unsettled - (set() if has_covariates else {"leak"})
    sentences = [f"This check found no {listed(absent, 'or')}."]
    if unsettled:
        sentences.insert(0, f"These rows do not rule out {listed(unsettled, 'or')}.")
    return " ".join(sentences)
