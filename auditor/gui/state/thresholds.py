"""What the threshold slider shows at one of its stops, and how that stands to the report."""

from collections import Counter
from dataclasses import dataclass

from auditor.api import OUTCOME_LABELS, Outcome, Report, format_names, format_number
from auditor.api.answers import answered_models
from auditor.api.decision import decisions
from auditor.api.requirements import thresholds_after_choosing
from auditor.api.sweeps import Bounded, SiteVerdict, SweptMeasure, SweptRows, ThresholdSweep
from auditor.engine.study import Study

_NO_FIGURE = "–"
_TALLIES: dict[Outcome, str] = {
    "clear": "meet the criteria",
    "concern": "fail them",
    "inconclusive": "cannot yet be judged",
}


def sweeps_in(report: Report) -> list[ThresholdSweep]:
    """Those of the models that have answers come first."""
    answered = answered_models(report.answers)
    found = [sweep for section in report.sections for sweep in section.sweeps]
    return sorted(found, key=lambda sweep: sweep.method not in answered)


def failures_beside(report: Report, model: str) -> str:
    """A sentence on the sites where the answers show a failure, which criteria alone may not."""
    found = (topic for each in decisions(report) if each.model == model for topic in each.failures)
    places = dict.fromkeys(name for topic in found if topic.lead.method for name in topic.places)
    if not places:
        return ""
    return (
        f"The answers rest on further tests, which show a failure in {format_names(places)}. That "
        "stands, whatever these criteria say."
    )


def first_stop(sweep: ThresholdSweep) -> int:
    """The report's own threshold, or else the middle."""
    own = (at for at, each in enumerate(sweep.thresholds) if each.is_reported)
    return next(own, len(sweep.thresholds) // 2)


def with_threshold(study: Study, value: float) -> Study:
    chosen = {"threshold": thresholds_after_choosing(value, study.roles.require)}
    return study.model_copy(update={"roles": study.roles.model_copy(update=chosen)})


@dataclass(frozen=True)
class SiteLine:
    """One site's row in the slider's table."""

    name: str
    verdict: SiteVerdict | None
    reported: SiteVerdict | None
    """The report's verdict, if it is another."""
    figures: tuple[str, ...]
    nearest: str | None
    """The threshold that `figures` are at, if they are withheld at the slider's own."""


@dataclass(frozen=True)
class SliderStop:
    sweep: ThresholdSweep
    at: int

    @property
    def label(self) -> str:
        return self.sweep.thresholds[self.at].label

    @property
    def is_the_reports(self) -> bool:
        """Whether the report is at this threshold and no other, and so has these verdicts."""
        reported = [at for at, each in enumerate(self.sweep.thresholds) if each.is_reported]
        return reported == [self.at] and not any(line.reported for line in self.sites())

    @property
    def standing(self) -> str:
        if self.is_the_reports:
            return f"{self.label} is the threshold that the answers and the PDF use."
        own = " and ".join(each.label for each in self.sweep.thresholds if each.is_reported)
        used = f"still use {own}" if own else "use none for this model"
        return f"This is a preview at {self.label}. The answers and the PDF {used}."

    @property
    def tally(self) -> str:
        verdicts = [line.verdict for line in self.sites() if line.verdict]
        if len(verdicts) == 1:
            return f"Verdict at {self.label}: {verdicts[0].label}"
        counts = Counter(each.outcome for each in verdicts)
        parts = (
            f"{_TALLIES.get(outcome, OUTCOME_LABELS[outcome].lower())}: {counts[outcome]:,}"
            for outcome in dict.fromkeys([*_TALLIES, *counts])
            if outcome in _TALLIES or counts[outcome]
        )
        return f"Sites at {self.label} that {' · '.join(parts)}" if verdicts else ""

    def together(self) -> list[tuple[str, str]]:
        """Each measure's value and its interval."""
        measures = self.sweep.measures
        figures = self.sweep.together.figures[self.at] or (None,) * len(measures)
        return [_texts(each, measure) for each, measure in zip(figures, measures, strict=True)]

    def sites(self) -> list[SiteLine]:
        return [self._line(site) for site in self.sweep.sites]

    def _line(self, site: SweptRows) -> SiteLine:
        sweep = self.sweep
        verdict = sweep.verdicts[site.verdicts[self.at]] if site.verdicts else None
        reported = None if site.reported is None else sweep.verdicts[site.reported]
        given = (at for at, figures in enumerate(site.figures) if figures)
        at = min(given, key=lambda at: abs(at - self.at), default=self.at)
        figures = site.figures[at] or (None,) * len(sweep.measures)
        texts = (_texts(each, of) for each, of in zip(figures, sweep.measures, strict=True))
        return SiteLine(
            site.environment or "All rows",
            verdict,
            None if reported == verdict else reported,
            tuple(f"{value}\n{ends}".strip() for value, ends in texts),
            None if at == self.at else sweep.thresholds[at].label,
        )


def _texts(figure: Bounded | None, measure: SweptMeasure) -> tuple[str, str]:
    if figure is None:
        return _NO_FIGURE, ""
    value, low, high = figure
    digits = 0 if 0.05 < value < 0.95 else 1

    def text(number: float) -> str:
        return f"{100 * number:.{digits}f}" if measure.is_share else format_number(number)

    ends = "" if low is None or high is None else f"{text(low)} to {text(high)}"
    return text(value) + ("%" if measure.is_share else ""), ends
