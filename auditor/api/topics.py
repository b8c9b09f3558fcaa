"""Findings in the order that matters to someone who must decide whether to rely on a model.

The window, the terminal and the PDF all list them this way.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from auditor.api.display import OUTCOME_LABELS
from auditor.api.formats import format_names
from auditor.api.report import Finding, Section
from auditor.api.stats import Outcome

# What a concern means, by code, gravest first: faults that void every score, then harm that was
# measured, then its causes, then differences that may do no harm.
_HEADLINES = {
    "reversed-prediction": "A model's predictions run against the outcome",
    "site-determines-target": "The environment alone gives the outcome away",
    "leak": "An input gives the outcome away",
    "duplicate-rows": "Many rows are copies of others",
    "identifier": "An identifier is among the inputs",
    "collapsed": "A model has learned next to nothing",
    "omitted-variable-bias": "A confounder biases an ordinary model",
    "performance-drop": "Predictions get worse in another environment",
    "concept-shift": "The same inputs mean different outcomes in different environments",
    "hidden-confounding": "Something unrecorded may lie behind the differences",
    "tier-conflict": "An input that was tagged as a cause does not act like one",
    "unstable-feature": "An input's effect changes between environments",
    "reversal": "Pooling the environments reverses an effect",
    "confounder-reliance": "Predictions depend on a confounder",
    "smaller-set-wins": "Fewer inputs carry over better",
    "subject-overlap": "The same subjects appear in more than one environment",
    "placeholder": "A number seems to stand for a missing value",
    "unread-numbers": "Measurements were read as categories",
    "calibration-gap": "A prediction does not mean the same in every group",
    "miscalibration": "Predictions cannot be taken at face value",
    None: "",  # The place of another plugin's code.
    "label-shift": "The outcome is distributed differently between environments",
    "poor-overlap": "An environment's cases are unlike the others'",
    "missingness-shift": "Blanks depend on the environment",
    "concurvity": "A confounder's effect cannot be told from the inputs'",
    "drop-attribution": "What lies behind the drop",
    "covariate-shift": "The inputs differ between environments",
    "conditional-covariate-shift": "Cases with the same outcome differ between environments",
}
_PLACES = {code: place for place, code in enumerate(_HEADLINES)}
_MOST_LISTED = 3


@dataclass(frozen=True)
class Topic:
    """One section's findings of one code and outcome, such as each column with uneven blanks."""

    section: int
    """Its position in the report."""
    findings: tuple[Finding, ...]

    @property
    def lead(self) -> Finding:
        return self.findings[0]

    @property
    def outcome(self) -> Outcome:
        return self.lead.outcome

    @property
    def headline(self) -> str | None:
        """Only a concern has one, and only for a built-in code."""
        return _HEADLINES.get(self.lead.code) if self.outcome == "concern" else None

    @property
    def gravity(self) -> int:
        """0 for the gravest code, whatever the outcome."""
        return _PLACES.get(self.lead.code, _PLACES[None])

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
        return f"{len(rest):,} more like this{', about ' * bool(about)}{about}." if rest else ""


def topics(sections: Sequence[Section]) -> list[Topic]:
    """By outcome, concerns first, and then by gravity."""
    alike: dict[tuple[int, str, str], list[Finding]] = {}
    for at, section in enumerate(sections):
        for finding in section.findings:
            alike.setdefault((at, finding.code, finding.outcome), []).append(finding)
    found = (Topic(at, tuple(findings)) for (at, *_), findings in alike.items())
    return sorted(found, key=lambda each: (list(OUTCOME_LABELS).index(each.outcome), each.gravity))


def _difference(finding: Finding, lead: Finding) -> str | None:
    keys = ("feature", "confounder", "method", "environment")
    names = (getattr(finding, key) for key in keys if getattr(finding, key) != getattr(lead, key))
    return next(names, None)
