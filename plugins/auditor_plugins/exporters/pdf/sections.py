"""Lays out one check's section: its summary, findings and evidence."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from auditor.api import (
    Block,
    Finding,
    Section,
    TextBlock,
    Topic,
    topics,
)
from auditor.api.legible import legible
from auditor.api.provenance_tables import measures_table
from auditor.api.topics import section_outcome, section_title
from auditor_plugins.exporters.pdf.colour_maps import draw_heat_map, draw_volume_slices
from auditor_plugins.exporters.pdf.page import Content, Page
from auditor_plugins.exporters.pdf.plots import draw_intervals, draw_panels, draw_xy
from auditor_plugins.exporters.pdf.table_layout import lay_out_table

# By block kind: the part of the template that shows it, and what prepares it.
RENDERERS: dict[str, tuple[str, Callable[[Any, Page], Content]]] = {
    "text": ("text", lambda block, page: {"text": page.sentence(block.text)}),
    "table": ("table", lay_out_table),
    "intervals": ("chart", draw_intervals),
    "xy": ("chart", draw_xy),
    "panels": ("chart", draw_panels),
    "heat_map": ("chart", draw_heat_map),
    "volume_slices": ("chart", draw_volume_slices),
}
# Stands where an outcome would, for a check that measures and gives no verdict.
DESCRIPTIVE = "descriptive"
_MOST_ALIKE = 20
_SKIPPED_TITLE = 140.0


def was_skipped(section: Section) -> bool:
    return section_outcome(section) == "not_applicable"


def subject(item: Finding, said: str) -> str:
    """What a finding is about, without the names that `said` already holds."""
    names = {
        "method": item.method,
        "environment": item.environment,
        "feature": item.feature,
        "confounder": item.confounder,
        "subgroup": item.subgroup,
        "inputs": item.covariates and item.covariates.replace("_", " "),
    }
    return ", ".join(f"{key} {name}" for key, name in names.items() if name and name not in said)


def advice(findings: Iterable[Finding]) -> list[str]:
    """In the findings' order, without repeats."""
    return list(dict.fromkeys(finding.advice for finding in findings if finding.advice))


def lay_out_section(section: Section, page: Page, shown: Collection[int] = ()) -> Content:
    """Without the blocks at the positions `shown`, which a chapter has."""
    found = topics([section])
    findings = [finding for topic in found for finding in topic.findings]
    blocks = [block for at, block in enumerate(section.blocks) if at not in shown]
    if section.measures and all(isinstance(block, TextBlock) for block in section.blocks):
        blocks.append(measures_table(section.measures))
    repeated = any(finding.message == section.summary for finding in findings)
    return {
        "title": page.prose(section_title(section), "heading"),
        "outcome": section_outcome(section) or DESCRIPTIVE,
        "summary": "" if repeated else page.sentence(section.summary),
        "findings": [entry for topic in found for entry in _entries(topic, page)],
        "advice": [page.sentence(text) for text in advice(findings)],
        "blocks": [lay_out_block(block, page) for block in blocks],
    }


def _entries(topic: Topic, page: Page) -> list[Content]:
    """A long topic is one entry. Its later findings leave out a closing sentence that it has."""

    def entry(finding: Finding, message: str) -> Content:
        return {
            "outcome": finding.outcome,
            "message": page.sentence(message),
            "about": page.prose(subject(finding, said=message)),
            "note": page.prose(finding.note or ""),
        }

    if not topic.is_long:
        return [entry(finding, finding.message) for finding in topic.findings]
    lead, *rest = topic.findings
    closing = " " + lead.message.rpartition(". ")[2]
    listed = rest[:_MOST_ALIKE] + [finding for finding in rest[_MOST_ALIKE:] if finding.note]
    others = [entry(finding, finding.message.removesuffix(closing)) for finding in listed]
    if omitted := [finding for finding in rest[_MOST_ALIKE:] if not finding.note]:
        tally = Topic(topic.section, (lead, *omitted)).others
        others.append({"message": page.prose(f"{tally} The attachment report.json has them all.")})
    return [entry(lead, lead.message) | {"others": others}]


def lay_out_skipped(section: Section, page: Page) -> Content:
    said = [section.summary, *(f.message for f in section.findings), *advice(section.findings)]
    return {
        "title": page.prose(section_title(section), width=_SKIPPED_TITLE),
        "reason": page.sentence(" ".join(filter(None, dict.fromkeys(said)))),
        "note": page.prose(" ".join(f.note for f in section.findings if f.note)),
    }


def lay_out_block(block: Block, page: Page) -> Content:
    caption = ""
    if not isinstance(block, TextBlock):
        block = legible(block)
        caption = page.sentence(block.caption)
    form, render = RENDERERS[block.kind]
    return {"form": form, "title": page.prose(block.title), "caption": caption} | render(
        block, page
    )
