"""Chooses what page one says. It must stand alone for a reader who is no statistician."""

import math
import re
from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping

from auditor.api import (
    OUTCOME_LABELS,
    Outcome,
    Provenance,
    Report,
    Section,
    Topic,
    format_count,
    format_names,
    topics,
)
from auditor.api.topics import section_outcome
from auditor_plugins.exporters.pdf.page import Content, Page
from auditor_plugins.exporters.pdf.sections import (
    DESCRIPTIVE,
    advice,
    section_title,
    subject,
    was_skipped,
)

# How many topics, next steps and section summaries to try, from fullest to barest.
_DIGESTS = (
    *((5, 5, summaries) for summaries in (5, 4, 3, 2, 1)),
    *((count, steps, 0) for count in (5, 4, 3, 2) for steps in (count, count - 1)),
    (1, 1, 0),
)
# Open questions and all-clears are shown only while there are fewer topics than this.
_FEWEST_TOPICS = 4
_MOST_NAMED_CONCERNS = 5
_LONGEST_TEXT, _LONGEST_NAME = 600, 40
# The words of every audit: its intervals, the task's scores and its roles. Plugins add their own.
_TERMS = {
    "95% interval": "A 95% interval is the range of values that are consistent with the data.",
    "AUC": "AUC is how well a model ranks cases: 0.5 is guessing and 1 is perfect.",
    "R²": "R² is the share of the outcome's variation that a model explains.",
    "confounder": "A confounder affects both the inputs and the outcome.",
}


def lay_out_first_page(report: Report, page: Page) -> Content:
    """`digests` go from fullest to barest, and the template takes the first that fits the page."""
    ran = [section for section in report.sections if not was_skipped(section)]
    ranked = [topic for topic in topics(ran) if topic.outcome != "not_applicable"]
    grave = sum(topic.outcome in ("concern", "failed") for topic in ranked)
    most = max(grave, _FEWEST_TOPICS)
    outcome, verdict = _verdict(ran)
    headline = ranked[0].headline if ranked else None
    terms = ChainMap(*(each.glossary for each in report.provenance.statements), _TERMS)
    return {
        "outcome": outcome,
        "verdict": f"{headline}." if headline else verdict,
        "tally": f"That is the gravest finding. {verdict}" if headline else "",
        "checks": _checks_by_outcome(report, page),
        "audited": page.prose(_what_was_audited(report.provenance)),
        "digests": [
            _digest(ran, ranked, min(count, most), steps, summaries, terms, page)
            for count, steps, summaries in _DIGESTS
            if grave <= count or not summaries
        ],
        "limits": [page.prose(text) for text in _limits(report)],
    }


def _verdict(ran: list[Section]) -> tuple[Outcome, str]:
    outcomes = {finding.outcome for section in ran for finding in section.findings}
    if concerned := sum(section_outcome(section) == "concern" for section in ran):
        gap = " Part of the audit failed, so there may be more." if "failed" in outcomes else ""
        checks = format_count(sum(section.is_check for section in ran), "check")
        return "concern", f"{concerned} of {checks} raised a concern.{gap}"
    if "failed" in outcomes:
        return "failed", "Part of the audit failed, so it gives no all-clear."
    if "inconclusive" in outcomes:
        return "inconclusive", "No concern was raised, but the data leave some questions open."
    if "clear" in outcomes:
        return "clear", "The checks that ran raised no concern."
    return "not_applicable", "No check reached a conclusion, so this is no all-clear."


def _checks_by_outcome(report: Report, page: Page) -> list[Content]:
    titles: dict[str, list[str]] = {key: [] for key in (*OUTCOME_LABELS, DESCRIPTIVE)}
    titles["not_applicable"] = titles.pop("not_applicable")  # It comes last.
    for section in report.sections:
        titles[section_outcome(section) or DESCRIPTIVE].append(_title(section, page))
    return [{"outcome": key, "titles": names} for key, names in titles.items() if names]


def _digest(
    ran: list[Section],
    ranked: list[Topic],
    count: int,
    steps: int,
    summaries: int,
    terms: Mapping[str, str],
    page: Page,
) -> Content:
    shown = ranked[:count]
    said = [topic.lead.message for topic in shown]
    worth_saying = [n for n, each in enumerate(ran) if each.summary and each.summary not in said]
    worth_saying.sort(key=lambda n: min((t.gravity for t in topics([ran[n]])), default=math.inf))
    summarised = sorted(worth_saying[:summaries])
    text = " ".join(said + [ran[number].summary for number in summarised])
    used = (term for term in terms if re.search(rf"(?i)(?<!\w){re.escape(term)}s?(?!\w)", text))
    all_steps = advice(finding for topic in ranked for finding in topic.findings)
    return {
        "findings": [_finding(topic, ran, page) for topic in shown],
        "more_findings": page.prose(_left_out(ranked[count:], ran)),
        "meanings": [
            {
                "section": number,
                "title": _title(ran[number], page),
                "text": page.prose(_shorten(ran[number].summary, _LONGEST_TEXT)),
            }
            for number in summarised
        ],
        "steps": [page.prose(_shorten(step, _LONGEST_TEXT)) for step in all_steps[:steps]],
        "more_steps": "The sections give further advice." if all_steps[steps:] else "",
        "terms": page.prose(" ".join(terms[term] for term in used)),
    }


def _finding(topic: Topic, ran: list[Section], page: Page) -> Content:
    lead, others = topic.lead, len(topic.findings) - 1
    return {
        "outcome": lead.outcome,
        "headline": topic.headline or _title(ran[topic.section], page),
        "where": f"{others:,} more like this in section" if others else "Section",
        "section": topic.section,
        "message": page.prose(_shorten(lead.message, _LONGEST_TEXT)),
        "about": page.prose(_shorten(subject(lead, lead.message), 120)),
        "note": page.prose(_shorten(lead.note or "", _LONGEST_TEXT // 2)),
    }


def _left_out(rest: list[Topic], ran: list[Section]) -> str:
    """The first few concerns by name, and a count of all else."""
    named = [topic for topic in rest if topic.outcome == "concern"][:_MOST_NAMED_CONCERNS]
    names = (t.headline or _shorten(section_title(ran[t.section]), _LONGEST_NAME) for t in named)
    counts = Counter(finding.outcome for topic in rest[len(named) :] for finding in topic.findings)
    parts = [
        format_count(count, "concern") if key == "concern" else f"{count:,} {key}"
        for key, count in counts.items()
    ]
    sentences = [f"Other concerns: {' · '.join(names)}."] if named else []
    sentences += [f"The sections hold further findings: {', '.join(parts)}."] if parts else []
    return " ".join(sentences)


def _title(section: Section, page: Page) -> str:
    return page.prose(_shorten(section_title(section), 60))


def _what_was_audited(provenance: Provenance) -> str:
    roles = provenance.roles
    files = [_shorten(file.name, _LONGEST_NAME) for file in provenance.data]
    files[3:] = [f"and {len(files) - 3:,} more"] if len(files) > 4 else files[3:]
    dropped = provenance.rows_read - provenance.rows_used
    text = format_count(provenance.rows_used, "row") + (f" ({', '.join(files)})" if files else "")
    text += f", after leaving out {dropped:,}." if dropped > 0 else "."
    if roles.target:
        text += f" The outcome to predict is {_names([roles.target])}"
        text += f" (positive: {_names(roles.positive)})" if roles.positive else ""
        inputs = len(roles.covariates)
        text += f", from {format_count(inputs, 'input')}." if inputs else "."
    if roles.environment:
        count, column = len(provenance.environments), _names([roles.environment])
        text += f" The column {column} divides the rows into {format_count(count, 'group')}, called"
        text += f" environments: {_names(provenance.environments)}."
    if roles.holdout:
        text += f" Kept out of training: {_names(roles.holdout)}."
    if confounders := dict.fromkeys(roles.confounders + roles.orthogonalise):
        text += f" Suspected confounders: {_names(confounders)}."
    if roles.subgroups:
        text += f" Subgroups: {_names(roles.subgroups)}."
    if provenance.transforms:
        text += f" Transforms of the inputs: {_names(provenance.transforms)}."
    if provenance.methods:
        text += f" Models: {_names(provenance.methods)}."
    return text


def _limits(report: Report) -> list[str]:
    roles = report.provenance.roles
    limits = [
        "It speaks only for these data. A new site, population or period may differ in new ways."
        if roles.environment
        else "No environment was named, so it says nothing of other sites, populations or periods.",
        "It measures associations. It cannot prove a cause, or rule out one that was not recorded.",
    ]
    if not (roles.confounders or roles.orthogonalise):
        limits.append("No confounder was named, so it did not test whether a model leans on one.")
    if report.provenance.supplied and roles.trained_on != "none":
        limits.append(roles.training_statement)
    outcomes = {finding.outcome for finding in report.findings}
    if gaps := " or ".join(key for key in ("failed", "inconclusive") if key in outcomes):
        limits.append(f"A finding marked {gaps} leaves its question open. It is no all-clear.")
    return limits


def _names(names: Iterable[str]) -> str:
    return format_names((_shorten(name, _LONGEST_NAME) for name in names), most=4)


def _shorten(text: str, most: int) -> str:
    """Cut at a space where there is one, so that no number is left half written."""
    if len(text) <= most:
        return text
    head = text[: most - 1]
    return (head.rpartition(" ")[0] if " " in head[most // 2 :] else head) + "…"
