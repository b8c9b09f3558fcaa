"""The auditor's notes, which follow their findings from one audit to the next."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping

from auditor.api import Finding, Record, Report
from auditor.api.report import About

Position = tuple[int, int]
"""Of a section in its report, and of a finding in that section."""


class Note(Record):
    """A finding as it read when its note was written."""

    check: str
    title: str
    """Of the check."""
    target: str | None
    finding: Finding
    has_twin: bool
    """Whether only its message told the finding from another in its section."""

    @property
    def text(self) -> str:
        return self.finding.note or ""

    @property
    def key(self) -> str:
        """The same for the same verdict on the same question, in whichever audit."""
        finding = self.finding
        message = finding.message if self.has_twin else None
        return json.dumps([self.target, self.check, _question(finding), finding.outcome, message])

    def successor(self, report: Report) -> Position | None:
        """The one finding that answers the same question in `report`, whatever its outcome."""
        question = self.check, _question(self.finding)
        alike = [
            at for at, each in places(report) if (each.check, _question(each.finding)) == question
        ]
        return alike[0] if len(alike) == 1 else None


def places(report: Report) -> Iterator[tuple[Position, Note]]:
    """Every finding, with a note or not."""
    for at, section in enumerate(report.sections):
        verdicts = [(_question(finding), finding.outcome) for finding in section.findings]
        counts = Counter(verdicts)
        for number, finding in enumerate(section.findings):
            note = Note(
                check=section.check,
                title=section.title,
                target=report.provenance.roles.target,
                finding=finding,
                has_twin=counts[verdicts[number]] > 1,
            )
            yield (at, number), note


def notes_in(report: Report) -> dict[str, Note]:
    return {note.key: note for _, note in places(report) if note.text}


def annotated(report: Report, position: Position, text: str) -> Report:
    """With this note on the finding, or none if it is blank."""
    at, number = position
    sections = list(report.sections)
    findings = list(sections[at].findings)
    findings[number] = findings[number].model_copy(update={"note": text.strip() or None})
    sections[at] = sections[at].model_copy(update={"findings": tuple(findings)})
    return report.model_copy(update={"sections": tuple(sections)})


def with_notes(report: Report, notes: Mapping[str, Note]) -> Report:
    """Each note goes to the finding that gives the same verdict on the same question."""
    for position, place in list(places(report)):
        if note := notes.get(place.key):
            report = annotated(report, position, note.text)
    return report


def _question(finding: Finding) -> tuple[object, ...]:
    return finding.code, *(getattr(finding, name) for name in About.model_fields)
