"""Runs each part of the check, and puts the section together."""

from dataclasses import replace

import pandas as pd

from auditor.api import CheckContext, Dataset, Finding, Section
from auditor_plugins.data_quality import DataSettings, leaks
from auditor_plugins.data_quality.identifiers import find_identifiers, identifier_findings
from auditor_plugins.data_quality.missingness import missingness
from auditor_plugins.data_quality.overlap import overlap
from auditor_plugins.data_quality.placeholders import placeholder_findings
from auditor_plugins.data_quality.redundancy import constant_columns, duplicate_rows
from auditor_plugins.data_quality.shares import Sites
from auditor_plugins.data_quality.subjects import subject_overlap

_FAULTS = {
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
    ids = find_identifiers(data)
    inputs, recorded = everything.drop(columns=ids.names), data.x.drop(columns=ids.names)
    columns = pd.concat([recorded, data.z.drop(columns=data.x.columns, errors="ignore")], axis=1)
    sites, alpha = Sites.of(data.environment, ids.unit), context.alpha / 3

    findings: list[Finding] = []
    if not data.x.columns.empty:
        # A row counter stays in: where rows are sorted by the target, it does leak it.
        skip = [ids.subject] if ids.subject else []
        limit = settings.leak_error if data.classes else settings.leak_variance
        found = leaks.find_leaks(data, skip, ids.unit, limit, context.seed)
        findings += leaks.leak_findings(found, data) + identifier_findings(ids, data)
        if len(data) > leaks.MOST_ROWS:
            context.note(f"Leaks were looked for in {leaks.MOST_ROWS:,} sampled rows.")
    findings += duplicate_rows(data)
    shared, counts = subject_overlap(data, ids)
    parts = [Section(findings=(*findings, *shared), measures=tuple(counts))]
    if not columns.columns.empty:
        odd = placeholder_findings(columns, data, sites, alpha) + constant_columns(columns)
        parts.append(Section(findings=tuple(odd)))
        parts.append(missingness(columns, data, sites, settings.missingness_minimum, alpha))
    if len(data.environments) > 1 and not inputs.columns.empty:
        parts.append(overlap(inputs, data, ids.unit, settings.least_overlap, alpha, context))

    findings = [finding for part in parts for finding in part.findings]
    if not findings:
        message = "There are no covariates or confounders to check."
        return Section(findings=(Finding(code="leak", outcome="not_applicable", message=message),))
    return Section(
        summary=_summary(findings),
        findings=tuple(findings),
        measures=tuple(measure for part in parts for measure in part.measures),
        blocks=tuple(block for part in parts for block in part.blocks),
    )


def _summary(findings: list[Finding]) -> str:
    faults = list(dict.fromkeys(_FAULTS[f.code] for f in findings if f.outcome == "concern"))
    if not faults:
        doubt = any(finding.outcome == "inconclusive" for finding in findings)
        return (
            "No fault was found in the data" + ", though not all could be ruled out" * doubt + "."
        )
    listed = " and ".join(filter(None, [", ".join(faults[:-1]), faults[-1]]))
    return f"The data has {listed}. Read the rest of the report with that in mind."
