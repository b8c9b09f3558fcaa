"""Hands the laid-out report to typst, as JSON, so that no text is ever read as markup."""

import json
from datetime import datetime
from importlib.resources import files
from pathlib import Path

import typst

from auditor.api import OUTCOME_COLOURS, OUTCOME_LABELS, PALETTE, Report, provenance_tables
from auditor_plugins.exporters.pdf.canvas import INK, MUTED, RULE, STRIPE
from auditor_plugins.exporters.pdf.first_page import lay_out_first_page
from auditor_plugins.exporters.pdf.lettering import Lettering
from auditor_plugins.exporters.pdf.methods import lay_out_methods
from auditor_plugins.exporters.pdf.page import MARGIN, PAPERS, SIZES, Content, Page
from auditor_plugins.exporters.pdf.repeating import lay_out_repeating
from auditor_plugins.exporters.pdf.sections import (
    DESCRIPTIVE,
    lay_out_block,
    lay_out_section,
    lay_out_skipped,
    was_skipped,
)
from auditor_plugins.exporters.pdf.settings import PdfSettings

_TEMPLATE = Path(str(files("auditor_resources") / "report" / "report.typ"))


def typeset(report: Report, settings: PdfSettings) -> bytes:
    report = _recording(report, settings)
    width, height = PAPERS[settings.paper]
    lettering = Lettering()
    page = Page(width - 2 * MARGIN, lettering)
    created = datetime.fromisoformat(report.provenance.created)
    title = settings.title.strip() or PdfSettings().title
    byline = [settings.author, settings.organisation, f"{created.day} {created:%B %Y}"]
    signatory = lettering.printable(", ".join(filter(None, byline[:2])))
    running_title = lettering.lines(title, SIZES["chart"], page.width * 0.8, most=1)[0]
    content: Content = {
        "title": page.prose(title, "title"),
        "running_title": running_title,
        "author": lettering.printable(settings.author),
        "byline": page.prose("  ·  ".join(filter(None, byline))),
        "paper": {"width": width, "height": height, "margin": MARGIN},
        "sizes": SIZES,
        "colours": {"ink": INK, "muted": MUTED, "rule": RULE, "stripe": STRIPE},
        "outcomes": {
            outcome: {"label": label, "colour": OUTCOME_COLOURS[outcome]}
            for outcome, label in OUTCOME_LABELS.items()
        }
        | {DESCRIPTIVE: {"label": "Descriptive", "colour": PALETTE[0]}},
        "first_page": lay_out_first_page(report, page),
        "sections": [lay_out_section(s, page) for s in report.sections if not was_skipped(s)],
        "skipped": [lay_out_skipped(s, page) for s in report.sections if was_skipped(s)],
        "methods": lay_out_methods(report, page),
        "repeating": lay_out_repeating(report, page),
        "created": f"{byline[2]} at {created:%H:%M:%S} UTC",
        "signatory": lettering.breakable(signatory, SIZES["body"], page.width / 3),
        "provenance": {
            "notes": [page.prose(note) for note in report.provenance.notes],
            "blocks": [lay_out_block(each, page) for each in provenance_tables(report.provenance)],
        },
    }
    # Known only once all the text has been seen.
    content |= {"fonts": lettering.families, "used_codes": lettering.used_codes}
    return typst.compile(
        _TEMPLATE,
        font_paths=lettering.fonts,
        sys_inputs={
            "content": json.dumps(content),
            "report": report.model_dump_json(),
            "study": report.recipe.study if report.recipe else "",
        },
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
