"""Findings in the order that matters to someone who must decide whether to rely on a model.

The window, the terminal and the PDF all list them this way.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from auditor.api.display import OUTCOME_LABELS
from auditor.api.formats import format_names
from auditor.api.report import USUAL_GRAVITY, Concern, Finding, Section
from auditor.api.stats import Outcome

_MOST_LISTED = 3


@dataclass(frozen=True)
class Topic:
    """One section's findings of one code and outcome, such as each column with uneven blanks."""

    section: int
    """Its position in the report."""
    findings: tuple[Finding, ...]
    concern: Concern | None = None
    """As its check declared it, whatever the outcome."""

    @property
    def lead(self) -> Finding:
        return self.findings[0]

    @property
    def outcome(self) -> Outcome:
        return self.lead.outcome

    @property
    def headline(self) -> str | None:
        """Only a concern has one, and only if its check declared it."""
        return self.concern.headline if self.concern and self.outcome == "concern" else None

    @property
    def gravity(self) -> int:
        """Least for the gravest code, whatever the outcome."""
        return self.concern.gravity if self.concern else USUAL_GRAVITY

    @property
    def is_long(self) -> bool:
        """Whether listing every finding in full would bury the other topics."""
        return len(self.findings) > _MOST_LISTED

    @property
    def others(self) -> str:
        """Such as '2 more like this, about "a" and "b".' Empty if the lead stands alone."""
        rest = self.findings[1:]
        names = dict.fromkeys(_difference(finding, self.lead) for finding in rest)
        about = format_names(filter(None, names))
        return f"{len(rest):,} more like this{about and f', about {about}'}." if rest else ""


def topics(sections: Sequence[Section]) -> list[Topic]:
    """By outcome, concerns first, and then by gravity."""
    alike: dict[tuple[int, str, str], list[Finding]] = {}
    for at, section in enumerate(sections):
        for finding in section.findings:
            alike.setdefault((at, finding.code, finding.outcome), []).append(finding)
    declared = {(at, c.code): c for at, section in enumerate(sections) for c in section.concerns}
    found = (
        Topic(at, tuple(own), declared.get((at, code))) for (at, code, _), own in alike.items()
    )
    return sorted(found, key=lambda each: (list(OUTCOME_LABELS).index(each.outcome), each.gravity))


def section_outcome(section: Section) -> Outcome | None:
    """Its most important one, or None for a section that describes and gives no verdict."""
    outcome = next((topic.outcome for topic in topics([section])), None)
    # A check that measured something did apply, at least in part.
    return None if outcome == "not_applicable" and (section.measures or section.blocks) else outcome


def _difference(finding: Finding, lead: Finding) -> str | None:
    keys = ("feature", "confounder", "method", "environment")
    names = (getattr(finding, key) for key in keys if getattr(finding, key) != getattr(lead, key))
    return next(names, None)
