"""Findings in the order that matters to someone who must decide whether to rely on a model.

The window, the terminal and the PDF all list them this way.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, compress, product

from auditor.api.display import OUTCOME_LABELS
from auditor.api.formats import format_names
from auditor.api.report import USUAL_GRAVITY, Concern, Finding, Question, Section
from auditor.api.stats import Outcome

_MOST_LISTED = 3
_SUBJECT_KEYS = ("method", "feature", "confounder", "subgroup")


@dataclass(frozen=True)
class Topic:
    """One section's findings of one code and outcome, such as each column with uneven blanks."""

    section: int
    """Its position in the report."""
    findings: tuple[Finding, ...]
    concern: Concern | None = None
    """As its check declared it, whatever the outcome."""
    restatements: tuple["Topic", ...] = ()
    """Other concerns that measure the same fact. Only `distinct_topics` fills this in."""

    @property
    def lead(self) -> Finding:
        return self.findings[0]

    @property
    def outcome(self) -> Outcome:
        return self.lead.outcome

    @property
    def question(self) -> Question | None:
        """A finding of format 1 names none itself."""
        return self.lead.question or (self.concern.question if self.concern else None)

    @property
    def headline(self) -> str | None:
        """Only a concern has one, and only if its check declared it."""
        declared = self.concern.headline if self.concern else None
        return (self.lead.headline or declared) if self.outcome == "concern" else None

    @property
    def places(self) -> tuple[str, ...]:
        """The environments that its findings name. Empty if one of them is about all the rows."""
        named = [f.places or (f.environment,) * (f.environment is not None) for f in self.findings]
        return tuple(dict.fromkeys(filter(None, chain(*named)))) if all(named) else ()

    @property
    def at_sites(self) -> "Topic | None":
        """Itself or a restatement, whichever first says where a model fails."""
        alike = (self, *self.restatements)
        return next((each for each in alike if each.lead.method and each.places), None)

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
        rest, about = len(self.findings) - 1, self.other_names
        return f"{rest:,} more like this{about and f', about {about}'}." if rest else ""

    @property
    def other_names(self) -> str:
        """What the findings after the lead are about, where that differs."""
        names = dict.fromkeys(_difference(finding, self.lead) for finding in self.findings[1:])
        return format_names(filter(None, names))

    @property
    def also_seen_as(self) -> str:
        """A sentence with the headlines of its `restatements`, if it has any."""
        headlines = " · ".join(each.headline or "" for each in self.restatements)
        return headlines and f"The same fact, measured otherwise: {headlines}."

    def is_mentioned_in(self, text: str) -> bool:
        """Whether the text quotes or names it, or a restatement of it."""
        alike = (self, *self.restatements)
        quoted = any((f.brief or f.message) in text for each in alike for f in each.findings)
        return quoted or any(t.headline and t.headline.lower() in text.lower() for t in alike)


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


def distinct_topics(sections: Sequence[Section]) -> list[Topic]:
    """As `topics`, with each concern that restates a graver one folded into it."""
    distinct: list[Topic] = []
    for topic in topics(sections):
        for at, graver in enumerate(distinct):
            if _restates(topic, [graver, *graver.restatements]):
                distinct[at] = replace(graver, restatements=(*graver.restatements, topic))
                break
        else:
            distinct.append(topic)
    return distinct


def _restates(topic: Topic, graver: list[Topic]) -> bool:
    """Whether each of its findings has a counterpart among these. One with a note stands alone."""
    if topic.outcome != "concern" or not topic.concern:
        return False
    codes = topic.concern.restates
    counterparts = {_subject(f) for each in graver for f in each.findings if f.code in codes}

    @cache
    def known_in(is_named: tuple[bool, ...]) -> set[tuple[object, ...]]:
        return {tuple(compress(subject, is_named)) for subject in counterparts}

    def has_counterpart(finding: Finding) -> bool:
        """One that names the same, or nothing, wherever the finding names something."""
        subject = _subject(finding)
        alike = product(*((part, None) for part in subject if part is not None))
        return not known_in(tuple(part is not None for part in subject)).isdisjoint(alike)

    return all(not finding.note and has_counterpart(finding) for finding in topic.findings)


def _subject(finding: Finding) -> tuple[object, ...]:
    # That a group is failed is a fact of its own, whatever else has the same cause.
    return finding.question == "groups", *(getattr(finding, key) for key in _SUBJECT_KEYS)


def section_title(section: Section) -> str:
    return section.title.strip() or section.check.strip() or "Untitled check"


def section_outcome(section: Section) -> Outcome | None:
    """Its most important one, or None for a section that describes and gives no verdict."""
    outcome = next((topic.outcome for topic in topics([section])), None)
    # A check that measured something did apply, at least in part.
    return None if outcome == "not_applicable" and (section.measures or section.blocks) else outcome


def _difference(finding: Finding, lead: Finding) -> str | None:
    keys = ("feature", "confounder", "subgroup", "method", "environment")
    names = (getattr(finding, key) for key in keys if getattr(finding, key) != getattr(lead, key))
    return next(names, None)
