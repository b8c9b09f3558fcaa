"""Hands the laid-out report to typst, as JSON, so that no text is ever read as markup."""

import json
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from importlib.resources import files
from pathlib import Path

import numpy as np
import typst

from auditor.api import (
    OUTCOME_COLOURS,
    OUTCOME_LABELS,
    PALETTE,
    Comparison,
    Report,
    Statement,
    provenance_tables,
)
from auditor.api.chapters import chapters
from auditor.api.plain_words import PlainWords
from auditor.api.provenance_tables import flow_table
from auditor_plugins.exporters.pdf import tripod
from auditor_plugins.exporters.pdf.canvas import runs
from auditor_plugins.exporters.pdf.chapters import LaidOutChapters, exhibit_height, lay_out_chapters
from auditor_plugins.exporters.pdf.description import the_design
from auditor_plugins.exporters.pdf.first_page import lay_out_first_page
from auditor_plugins.exporters.pdf.lettering import Lettering
from auditor_plugins.exporters.pdf.page import (
    FIRST_MARGIN,
    INK,
    MARGIN,
    MUTED,
    RULE,
    SIZES,
    STRIPE,
    Content,
    Page,
)
from auditor_plugins.exporters.pdf.sections import (
    DESCRIPTIVE,
    lay_out_block,
    lay_out_section,
    lay_out_skipped,
    was_skipped,
)
from auditor_plugins.exporters.pdf.settings import PAPERS, PdfSettings

_TEMPLATES = Path(str(files("auditor_resources") / "report"))
_PARTS = {
    "check": "Checks",
    "transform": "Transforms of the inputs",
    "method": "Models",
    "remedy": "Remedies",
    "estimator": "Estimator of information",
}
_COMMAND_SIZE = SIZES["chart"]
_MONOSPACE_EM = 0.603
# For the box's padding, the indent and the closing backslash.
_COMMAND_MARGINS = 50.0
_MOST_COMMAND_LINES = 12
# About ten pages of exhibits, in points.
_LONG_APPENDIX = 7000.0


def typeset(report: Report, settings: PdfSettings, reword: Callable[[str], str] = str) -> bytes:
    report = _recording(report, settings)
    created = datetime.fromisoformat(report.provenance.created)
    title = settings.title.strip() or PdfSettings().title
    page, content = _front_matter(title, created, settings)
    page = replace(page, reword=reword, words=PlainWords.of(report.provenance))
    signatory = ", ".join(filter(None, [settings.author, settings.organisation]))
    by_question = chapters(report)
    main = lay_out_chapters(report, by_question, settings, page)
    content |= {
        "outcomes": {
            outcome: {"label": label, "colour": OUTCOME_COLOURS[outcome]}
            for outcome, label in OUTCOME_LABELS.items()
        }
        | {DESCRIPTIVE: {"label": "Descriptive", "colour": PALETTE[0]}},
        "first_page": lay_out_first_page(report, by_question, settings, page),
        "study": main.study,
        "chapters": main.chapters,
        "repeating": _lay_out_repeating(report, page),
        "created": f"{_day(created)} at {created:%H:%M:%S} UTC",
        "signatory": page.prose(signatory, width=page.width / 3),
        "appendix": _lay_out_appendix(report, settings, main, page) if settings.appendix else None,
    }
    study = report.recipe.study if report.recipe else ""
    return _compiled("report", content, page, created, report=report.model_dump_json(), study=study)


def _lay_out_appendix(
    report: Report, settings: PdfSettings, main: LaidOutChapters, page: Page
) -> Content:
    provenance = report.provenance
    earlier = (provenance.cohort, flow_table(provenance))
    tables = [table for table in provenance_tables(provenance) if table not in earlier]
    compact = replace(page, is_compact=True)
    sections = [
        lay_out_section(section, page, [place for own, place in main.shown_whole if own == at])
        | {"position": at}
        for at, section in enumerate(report.sections)
        if not was_skipped(section)
    ]
    return {
        "sections": sections,
        "halfway": _halfway(sections),
        "skipped": [lay_out_skipped(s, page) for s in report.sections if was_skipped(s)],
        "later_answers": main.later_answers,
        "methods": _lay_out_methods(report, page),
        "notes": list(map(page.sentence, provenance.notes)),
        "provenance": [lay_out_block(table, page) for table in tables],
        "tripod": [lay_out_block(each, compact) for each in tripod.tripod_tables(report, settings)],
        "tripod_source": tripod.SOURCE,
    }


def _halfway(sections: list[Content]) -> int | None:
    """The section that starts nearest to the middle of a long appendix. It gets a new page."""
    ends = np.cumsum([sum(map(exhibit_height, section["blocks"])) for section in sections])
    if len(ends) < 2 or ends[-1] < _LONG_APPENDIX:
        return None
    return int(np.abs(ends[:-1] - ends[-1] / 2).argmin()) + 1


def typeset_comparison(
    comparison: Comparison, settings: PdfSettings, reword: Callable[[str], str] = str
) -> bytes:
    created, own = datetime.fromisoformat(comparison.created), settings.title.strip()
    title = "Before and after" + (f": {own}" if own not in ("", PdfSettings().title) else "")
    page, content = _front_matter(title, created, settings)
    page = replace(page, reword=reword)
    sections = [lay_out_section(section, page) for section in comparison.sections]
    content |= {
        "before": page.prose(comparison.before),
        "after": page.prose(comparison.after),
        "summaries": [page.sentence(text) for text in comparison.summary.splitlines()],
        "sections": sections,
    }
    return _compiled(
        "before_and_after", content, page, created, comparison=comparison.model_dump_json()
    )


def _day(time: datetime) -> str:
    return f"{time.day} {time:%B %Y}"


def _front_matter(title: str, created: datetime, settings: PdfSettings) -> tuple[Page, Content]:
    """The page, and what every template needs."""
    width, height = PAPERS[settings.paper]
    lettering = Lettering()
    page = Page(width - 2 * MARGIN, lettering)
    byline = [settings.author, settings.organisation, _day(created)]
    return page, {
        "title": page.prose(title, "title"),
        "running_title": lettering.lines(title, SIZES["chart"], page.width * 0.8, most=1)[0],
        "author": lettering.printable(settings.author),
        "byline": page.prose("  ·  ".join(filter(None, byline))),
        "paper": {"width": width, "height": height, "margin": MARGIN, "first": FIRST_MARGIN},
        "sizes": SIZES,
        "colours": {"ink": INK, "muted": MUTED, "rule": RULE, "stripe": STRIPE},
    }


def _compiled(
    template: str, content: Content, page: Page, created: datetime, **attached: str
) -> bytes:
    # Known only once all the text has been seen.
    lettering = page.lettering
    content |= {
        "fonts": lettering.families,
        "used_codes": lettering.used_codes,
        "uses_fallback": lettering.uses_fallback,
    }
    return typst.compile(
        _TEMPLATES / f"{template}.typ",
        font_paths=lettering.fonts,
        sys_inputs={"content": json.dumps(content), **attached},
        # Besides tagging the file, PDF/UA makes a missing glyph an error instead of a box.
        pdf_standards=["ua-1"],
        timestamp=int(created.timestamp()),
    )


def _recording(report: Report, settings: PdfSettings) -> Report:
    """With the settings of this PDF, which may have been chosen after the audit ran."""
    recorded = report.provenance.settings
    if "pdf" not in recorded and settings == PdfSettings():
        return report
    recorded = recorded | {"pdf": recorded.get("pdf", {}) | settings.model_dump(mode="json")}
    provenance = report.provenance.model_copy(update={"settings": recorded})
    return report.model_copy(update={"provenance": provenance})


def _lay_out_methods(report: Report, page: Page) -> Content:
    """The methods and assumptions of whatever ran, with numbered references."""
    provenance = report.provenance
    skipped = {section.check for section in report.sections if was_skipped(section)}
    statements = [s for s in provenance.statements if s.kind != "check" or s.id not in skipped]
    cited = list(dict.fromkeys(work for each in statements for work in each.references))

    def entry(statement: Statement) -> Content:
        numbers = sorted(cited.index(work) + 1 for work in statement.references)
        return {
            "title": page.prose(statement.title),
            "id": page.prose(statement.id),
            "how": page.sentence(statement.how),
            "assumes": page.sentence(statement.assumes),
            "cites": ", ".join(map(str, numbers)),
        }

    return {
        "design": list(map(page.sentence, the_design(provenance))),
        "parts": [
            {"title": title, "entries": entries}
            for kind, title in _PARTS.items()
            if (entries := [entry(each) for each in statements if each.kind == kind])
        ],
        "references": [page.prose(work) for work in cited],
    }


def _lay_out_repeating(report: Report, page: Page) -> Content:
    """How to repeat the audit. A command is printed only if it can be copied exactly."""
    parts = [*report.recipe.command, "--out repeated.pdf"] if report.recipe else []
    return {
        "has_study": report.recipe is not None,
        "in_memory": page.prose(" and ".join(report.provenance.in_memory)),
        "command": _command(parts, page),
    }


def _command(parts: list[str], page: Page) -> str:
    """Lines break between options. Empty where a name would have to be broken or respelt."""
    lettering, room = page.lettering, page.width - _COMMAND_MARGINS
    if not all(part.isprintable() and lettering.printable(part) == part for part in parts):
        return ""

    def advance(character: str) -> float:
        if character.isascii():
            return _MONOSPACE_EM * _COMMAND_SIZE
        return max(_COMMAND_SIZE, lettering.width(character, _COMMAND_SIZE))

    widths = [sum(map(advance, f"{part} ")) for part in parts]
    lines = [" ".join(parts[run]) for run in runs(widths, room)]
    fits = len(lines) <= _MOST_COMMAND_LINES and all(width <= room for width in widths)
    return " \\\n  ".join(lines) if fits else ""
