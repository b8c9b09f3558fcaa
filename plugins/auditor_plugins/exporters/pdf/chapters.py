"""Lays out the short chapters: one on what was audited, and one for each question."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from auditor.api import IntervalChart, Report, Topic, format_count, format_names, topics
from auditor.api.answers import ListedAnswer, answer_label, answered_models
from auditor.api.blocks import AnyExhibit, TableBlock
from auditor.api.chapters import Chapter, Evidence, about_models, headline_of, is_fault
from auditor.api.legible import abridged, legible
from auditor.api.plain_words import quoted_names, with_titles
from auditor.api.provenance_tables import flow_table
from auditor_plugins.exporters.pdf import description
from auditor_plugins.exporters.pdf.page import MARGIN, Content, Page, shortened
from auditor_plugins.exporters.pdf.sections import advice, lay_out_block
from auditor_plugins.exporters.pdf.settings import PAPERS, PdfSettings

_MOST_ANSWERS, _MOST_ADVICE, _MOST_ROWS, _LONGEST_TEXT = 2, 3, 16, 700
_IN_FULL = (*((findings, _MOST_ANSWERS) for findings in (4, 3, 2, 1, 0)), (0, 1))
"""How many findings and answers a chapter gives in full. The first of these that leaves the
exhibits their share of the room is taken, and the rest are only named."""
_TALLEST_COHORT = 1000.0
# Of eight pages, one is page one and another closes. Some is lost where an exhibit starts a page.
_PAGES, _SHARE_OF_EXHIBITS = 5.6, 0.3
# Rough heights in points, and the characters in a line. Only typst knows where lines break.
_TALLEST_EXHIBIT, _AROUND_AN_EXHIBIT, _HEADING, _LINE, _CHARACTERS = 430.0, 75.0, 50.0, 13.0, 90


@dataclass(frozen=True)
class LaidOutChapters:
    study: Content
    chapters: list[Content]
    shown_whole: set[tuple[int, int]]
    """The section and position of each exhibit that the appendix need not repeat."""
    later_answers: list[Content]
    """Those that are only counted in their chapters."""


def lay_out_chapters(
    report: Report, chapters: Sequence[Chapter], settings: PdfSettings, page: Page
) -> LaidOutChapters:
    page = replace(page, uses_titles=True)
    study = _study(report, settings, page)
    whole_room = _PAGES * (PAPERS[settings.paper][1] - 2 * MARGIN)
    for most, answers in _IN_FULL:
        texts = [_text(chapter, report, most, answers, page) for chapter in chapters]
        room = whole_room - sum(map(exhibit_height, study["blocks"]))
        room -= sum(
            _HEADING + _text_height(each) for each in (study["use"], study["design"], *texts)
        )
        if room >= _SHARE_OF_EXHIBITS * whole_room:
            break
    exhibits: list[list[Content]] = [[] for _ in chapters]
    whole = set()
    # Every chapter has its first exhibit before any has a second.
    wanted = [(rank, at, e) for at, c in enumerate(chapters) for rank, e in enumerate(c.exhibits)]
    for _, at, evidence in sorted(wanted, key=lambda each: each[:2]):
        block, marked = _fitted(evidence, report)
        laid_out = lay_out_block(
            with_titles(block, page.words), replace(page, is_compact=True, marked=marked)
        )
        if (height := exhibit_height(laid_out)) <= min(room, _TALLEST_EXHIBIT):
            room -= height
            exhibits[at].append(laid_out)
            if block == legible(evidence.block):
                whole.add((evidence.section, evidence.position))
    return LaidOutChapters(
        study,
        [text | {"blocks": own} for text, own in zip(texts, exhibits, strict=True)],
        whole,
        [
            _answer(each, page) | {"heading": page.sentence(each.heading)}
            for chapter in chapters
            for each in chapter.answers[answers:]
        ],
    )


def _study(report: Report, settings: PdfSettings, page: Page) -> Content:
    provenance = report.provenance
    compact = replace(page, is_compact=True)
    tables = [_fitted_cohort(provenance.cohort, compact)] if provenance.cohort else []
    if provenance.rows_dropped:
        tables.insert(0, flow_table(provenance))
    design = description.the_design(provenance)
    if not provenance.rows_dropped:
        design.append(
            f"No row was left out: all {provenance.rows_used:,} that were read were used."
        )
    return {
        "use": [
            {"heading": heading, "text": page.prose(text)}
            for heading, text in description.intended_use(settings).items()
        ],
        "design": list(map(page.sentence, design)),
        "blocks": [lay_out_block(table, compact) for table in tables],
    }


def _fitted_cohort(cohort: TableBlock, page: Page) -> AnyExhibit:
    """Long names can spread it over several pages. The attached report has every row."""
    height = exhibit_height(lay_out_block(cohort, page))
    return abridged(cohort, max(2, int(len(cohort.rows) * _TALLEST_COHORT / height)))


def _fitted(evidence: Evidence, report: Report) -> tuple[AnyExhibit, frozenset[str]]:
    """Cut down to a chapter's size, and the names that its concern points to."""
    block, topic = legible(evidence.block), evidence.topic
    if isinstance(block, IntervalChart) and len(block.intervals) > _MOST_ROWS:
        block = about_models(block, report, answered_models(report.answers)[:_MOST_ANSWERS])
    named = quoted_names(" ".join(each.brief or each.message for each in topic.findings))
    named = {*(topic.at_sites or topic).places, *named - set(report.provenance.methods)}
    marked = frozenset(named if topic.outcome == "concern" else ())
    return abridged(block, _MOST_ROWS, named), marked


def exhibit_height(exhibit: Content) -> float:
    """Roughly, in points."""
    drawn = sum(panel["height"] + _LINE for panel in exhibit.get("panels", ()))
    key = " ".join(entry["name"] for entry in exhibit.get("legend", ()))
    return float(_AROUND_AN_EXHIBIT + drawn + exhibit.get("height", 0) + _text_height([key]))


def _text_height(part: object) -> float:
    """Of all the text in it, with a line's space for each item of a list."""
    if isinstance(part, dict):
        return sum(map(_text_height, part.values()))
    if isinstance(part, list):
        return sum(_LINE + _text_height(item) for item in part)
    return _LINE * len(part) / _CHARACTERS if isinstance(part, str) else 0.0


def _text(chapter: Chapter, report: Report, most: int, answers: int, page: Page) -> Content:
    """Every concern and failure is here, at least by name, and so is every note."""
    answered = " ".join(each.answer.message for each in chapter.answers[:answers])
    grave = [topic for topic in chapter.topics if topic.outcome in ("concern", "failed")]
    rest = [
        topic
        for topic in chapter.topics
        if topic.outcome in ("inconclusive", "clear")
        and (topic.lead.brief or topic.lead.message) not in answered
    ]
    # What is open about the model itself matters more than what is open about the data.
    rest.sort(key=lambda topic: (topic.outcome == "clear", not topic.lead.method))
    in_full = [*grave[:most], *rest[: max(most // 2, most - len(grave))]]
    leads = [topic.lead for topic in in_full]
    noted = [
        Topic(each.section, (finding,), each.concern)
        for each in topics(report.sections)
        for finding in each.findings
        if finding.note and finding not in leads
        if (finding.question or (each.concern and each.concern.question)) == chapter.question
    ]
    steps = advice(topic.lead for topic in grave or chapter.topics)
    steps = [step for step in steps if step.partition(". ")[0] not in answered]
    return {
        "title": chapter.title,
        "answers": [_answer(each, page) for each in chapter.answers[:answers]],
        "is_empty": not (chapter.answers or chapter.topics or chapter.rivals),
        "findings": [_finding(topic, report, page) for topic in (*in_full, *noted)],
        "rest": [
            page.sentence(text)
            for text in (
                _counted(chapter.answers[answers:], report),
                _named("Further concerns" if most else "Concerns", grave[most:], report),
                _named("Of the other methods that were tried", chapter.rivals, report),
            )
            if text
        ],
        "advice": [
            page.sentence(shortened(step, _LONGEST_TEXT))
            for step in steps[: min(_MOST_ADVICE, most + 1)]
        ],
    }


def _answer(listed: ListedAnswer, page: Page) -> Content:
    return {
        "outcome": listed.answer.outcome,
        "label": answer_label(listed.answer),
        "heading": page.sentence(listed.heading.partition("? ")[2]),
        "message": page.sentence(shortened(listed.answer.message, 2 * _LONGEST_TEXT)),
    }


def _finding(topic: Topic, report: Report, page: Page) -> Content:
    lead, is_grave = topic.lead, topic.outcome in ("concern", "failed")
    is_brief = not is_fault(topic) and len(answered_models(report.answers)) < 2
    message = lead.brief if lead.brief and is_brief else lead.message
    return {
        "outcome": topic.outcome,
        "headline": page.prose(shortened(headline_of(topic, report), 120)) if is_grave else "",
        "section": topic.section,
        "message": page.sentence(shortened(message, _LONGEST_TEXT)),
        "also": page.sentence(shortened(f"{topic.others} {topic.also_seen_as}".strip(), 900)),
        "note": page.prose(lead.note or ""),
    }


def _named(opening: str, found: Sequence[Topic], report: Report) -> str:
    def name(topic: Topic) -> str:
        headlines = [headline_of(each, report) for each in (topic, *topic.restatements)]
        text = " · ".join(shortened(each, 120) for each in headlines)
        text += " failed" if topic.outcome == "failed" else ""
        models = format_names(dict.fromkeys(filter(None, (f.method for f in topic.findings))), 3)
        return f"{text} ({models})" if models else text

    return f"{opening}: {' · '.join(dict.fromkeys(map(name, found)))}." if found else ""


def _counted(later: Sequence[ListedAnswer], report: Report) -> str:
    models: dict[str, list[str]] = {}
    for each in later:
        alike = each.answer.model_dump(exclude={"method"})
        own = [a.method for a in report.answers if a.model_dump(exclude={"method"}) == alike]
        models.setdefault(answer_label(each.answer), []).extend(filter(None, own))
    parts = [f"{label} for {format_names(own, most=25)}" for label, own in models.items()]
    count = format_count(sum(map(len, models.values())), "other model")
    return f"The answers for {count}: {'; '.join(parts)}." if later else ""
