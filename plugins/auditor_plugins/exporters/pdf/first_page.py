"""Chooses what page one says. It must stand alone for a reader who is no statistician."""

import re
from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping, Sequence

from auditor.api import (
    OUTCOME_LABELS,
    Answer,
    Outcome,
    Provenance,
    Report,
    Section,
    Topic,
    format_count,
    format_names,
)
from auditor.api.answers import answer_label, answered_models, answers_title, listed_answers
from auditor.api.topics import distinct_topics, section_outcome
from auditor_plugins.exporters.pdf.page import Content, Page
from auditor_plugins.exporters.pdf.sections import (
    DESCRIPTIVE,
    advice,
    section_title,
    subject,
    was_skipped,
)

# How many topics and next steps to try, from fullest to barest. The last explains no words.
_DIGESTS = ((5, 5), (4, 4), (3, 3), (2, 3), (1, 3), (0, 3), (0, 2), (0, 1), (0, 0))
# In a report with no answers, open questions and all-clears make the topics up to this number.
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
    models = answered_models(report.answers)
    ranked = [topic for topic in distinct_topics(ran) if topic.outcome != "not_applicable"]
    # A concern about a method that was only tried beside the answered one comes after its own.
    ranked.sort(key=lambda topic: (topic.outcome != "concern", not _bears_on(topic, models)))
    outcome, verdict = _verdict(ran, report.answers)
    headline = ranked[0].headline if ranked else None
    graver = any(t.outcome == "concern" and t.gravity < ranked[0].gravity for t in ranked)
    whose = page.prose(f" for {_names(models)}") if graver else ""
    terms = ChainMap(*(each.glossary for each in report.provenance.statements), _TERMS)
    # Answers for several models may not fit. The first model's then stand alone on the page.
    of_first = [each for each in report.answers if each.method in models[:1]]
    return {
        "outcome": outcome,
        "verdict": f"{headline}." if headline else verdict,
        "tally": f"That is the gravest finding{whose}. {verdict}" if headline else "",
        "checks": _checks_by_outcome(report, page),
        "audited": page.prose(_what_was_audited(report.provenance)),
        "digests": [
            _digest(ran, ranked, answers, count, steps, terms if steps else {}, page)
            | {
                "later_answers": _answers(
                    [a for a in report.answers if a not in answers], ran, page
                )
            }
            for answers in (report.answers, of_first)[: 1 + (len(models) > 1)]
            for count, steps in _DIGESTS
            if count or answers
        ],
        "limits": [page.prose(text) for text in _limits(report)],
    }


def _bears_on(topic: Topic, models: list[str]) -> bool:
    return not models or any(finding.method in (None, *models) for finding in topic.findings)


def _verdict(ran: list[Section], answers: Sequence[Answer]) -> tuple[Outcome, str]:
    outcomes = {finding.outcome for section in ran for finding in section.findings}
    if concerned := sum(section_outcome(section) == "concern" for section in ran):
        gap = " Part of the audit failed, so there may be more." if "failed" in outcomes else ""
        checks = format_count(sum(section.is_check for section in ran), "check")
        return "concern", f"{concerned} of {checks} raised a concern.{gap}"
    if "failed" in outcomes:
        return "failed", "Part of the audit failed, so it gives no all-clear."
    if answers:
        outcomes = {answer.outcome for answer in answers}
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
    if report.answers:  # They say what was not examined.
        del titles["not_applicable"]
    return [{"outcome": key, "titles": names} for key, names in titles.items() if names]


def _digest(
    ran: list[Section],
    ranked: list[Topic],
    answers: Sequence[Answer],
    count: int,
    steps: int,
    terms: Mapping[str, str],
    page: Page,
) -> Content:
    """The answers, then up to `count` topics and `steps` pieces of advice that they do not give."""
    answered = " ".join(answer.message for answer in answers)
    further = [topic for topic in ranked if _adds_to(answered, topic)]
    shown = further[: min(count, max(sum(map(_is_grave, further)), _FEWEST_TOPICS))]
    text = " ".join([answered, *(topic.lead.message for topic in shown)])
    used = (term for term in terms if re.search(rf"(?i)(?<!\w){re.escape(term)}s?(?!\w)", text))
    advised = [topic for topic in ranked if _is_grave(topic) or not answers]
    all_steps = advice(finding for topic in advised for finding in topic.findings)
    new_steps = [s for s in all_steps if s.partition(". ")[0].lower() not in answered.lower()]
    return {
        "answers": _answers(answers, ran, page),
        "findings": [_finding(topic, ran, page) for topic in shown],
        "more_findings": page.prose(_left_out(further[len(shown) :], ran)),
        "steps": [page.prose(_shorten(step, _LONGEST_TEXT)) for step in new_steps[:steps]],
        "more_steps": "The sections give further advice." if new_steps[steps:] else "",
        "is_advised": bool(all_steps),
        "terms": page.prose(" ".join(terms[term] for term in used)),
    }


def _is_grave(topic: Topic) -> bool:
    return topic.outcome in ("concern", "failed")


def _adds_to(answered: str, topic: Topic) -> bool:
    """Whether a reader of these answers still needs it. With no answers, every topic counts."""
    if not answered or topic.lead.note:
        return True
    alike = (topic, *topic.restatements)
    quoted = any((f.brief or f.message) in answered for each in alike for f in each.findings)
    named = topic.headline and topic.headline.lower() in answered.lower()
    return _is_grave(topic) and not (quoted or named)


def _answers(answers: Sequence[Answer], ran: list[Section], page: Page) -> Content:
    positions = {section.check: at for at, section in enumerate(ran) if section.is_check}
    entries = [
        {
            "outcome": each.answer.outcome,
            "label": answer_label(each.answer),
            "heading": page.prose(_shorten(each.heading, 120)),
            "message": page.prose(_shorten(each.answer.message, 2 * _LONGEST_TEXT)),
            "sections": [positions[id] for id in each.answer.evidence if id in positions],
        }
        for each in listed_answers(answers)
    ]
    return {"title": page.prose(_shorten(answers_title(answers), 120)), "entries": entries}


def _finding(topic: Topic, ran: list[Section], page: Page) -> Content:
    lead, others = topic.lead, len(topic.findings) - 1
    return {
        "outcome": lead.outcome,
        "headline": topic.headline or _title(ran[topic.section], page),
        "where": f"{others:,} more like this in section" if others else "Section",
        "section": topic.section,
        "message": page.prose(_shorten(lead.message, _LONGEST_TEXT)),
        "about": page.prose(_shorten(subject(lead, lead.message), 120)),
        "also": page.prose(_shorten(topic.also_seen_as, _LONGEST_TEXT // 2)),
        "note": page.prose(_shorten(lead.note or "", _LONGEST_TEXT // 2)),
    }


def _left_out(rest: list[Topic], ran: list[Section]) -> str:
    """The first few concerns by name, and a count of all else."""
    named = [topic for topic in rest if topic.outcome == "concern"][:_MOST_NAMED_CONCERNS]
    names = (
        (topic.headline or _shorten(section_title(ran[topic.section]), _LONGEST_NAME))
        + (f" ({_names([topic.lead.method])})" if topic.lead.method else "")
        for topic in named
    )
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
    unlabelled = sum(provenance.unlabelled.values())
    dropped = provenance.rows_read - provenance.rows_used - unlabelled
    text = format_count(provenance.rows_used, "row") + (f" ({', '.join(files)})" if files else "")
    text += f", after leaving out {dropped:,}." if dropped > 0 else "."
    if roles.target:
        text += f" The outcome to predict is {_names([roles.target])}"
        text += f" (positive: {_names(roles.positive)})" if roles.positive else ""
        inputs = len(roles.covariates)
        text += f", from {format_count(inputs, 'input')}." if inputs else "."
    if roles.environment:
        names = [*provenance.environments, *provenance.unlabelled]
        count, column = len(names), _names([roles.environment_name])
        text += f" The column {column} divides the rows into {format_count(count, 'group')}, called"
        text += f" environments: {_names(names)}."
    if unlabelled:
        rows = format_count(unlabelled, "more row")
        text += f" With no outcomes to score: {rows}, in {_names(provenance.unlabelled)}."
    if roles.where:
        text += f" Only rows that meet {_names(roles.where)}."
    if roles.time:
        text += f" Time: {_names([roles.time])}."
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
    if provenance.mended:
        text += f" Also audited after a remedy: {_names(provenance.mended)}."
    return text


def _limits(report: Report) -> list[str]:
    roles = report.provenance.roles
    limits = [
        "It speaks only for these data. A new site, population or period may differ in new ways.",
        "It measures associations. It cannot prove a cause, or rule out one that was not recorded.",
    ]
    # Answers say these things themselves.
    if not (report.answers or roles.environment):
        limits[0] = "No environment was named, so it says nothing of other sites or periods."
    if not (report.answers or roles.confounders or roles.orthogonalise):
        limits.append("No confounder was named, so it did not test whether a model leans on one.")
    if report.provenance.supplied and roles.trained_on != "none":
        limits.append(roles.training_statement)
    outcomes = {finding.outcome for finding in report.findings}
    if gaps := " or ".join(key for key in ("failed", "inconclusive") if key in outcomes):
        limits.append(f"Whatever is marked {gaps} leaves its question open. It is no all-clear.")
    return limits


def _names(names: Iterable[str]) -> str:
    return format_names((_shorten(name, _LONGEST_NAME) for name in names), most=4)


def _shorten(text: str, most: int) -> str:
    """Cut at a space where there is one, so that no number is left half written."""
    if len(text) <= most:
        return text
    head = text[: most - 1]
    return (head.rpartition(" ")[0] if " " in head[most // 2 :] else head) + "…"
