"""The few scores that stand beside a verdict on deploying, each with the rows that it is from."""

from collections.abc import Sequence
from dataclasses import dataclass

from auditor.api.formats import format_interval, format_names
from auditor.api.report import About, Measure, Report
from auditor.api.stats import SCORE_NAMES
from auditor.api.topics import Topic

_SCORES = ("auc", "r2", "balanced_accuracy", "accuracy", "rank_correlation")
_MOST_FORECASTS = 2


@dataclass(frozen=True)
class HeadlineScores:
    report: Report
    model: str
    found: Sequence[Topic]
    """Those about this model or the data."""

    def figures(self, are_void: bool) -> str:
        if are_void:
            scores = self._scores(has_range=False)
            return scores and f"Not to be trusted: {scores}"
        # A finding that only describes transfer says what to expect at the next site.
        ranges = [
            topic.lead.figures
            for topic in self.found
            if topic.question == "transfer" and topic.lead.figures and topic.concern is None
        ][:1]
        parts = [self._scores(bool(ranges)), self._blanks(), self._typical_error(), *ranges]
        parts.append(self._training())
        return " ".join(dict.fromkeys(filter(None, [*parts, *self._without_outcomes()])))

    def errors(self) -> str:
        """What it misses and flags at the first threshold, on new environments if there are any."""
        roles = self.report.provenance.roles
        lone = roles.holdout[0] if len(roles.holdout) == 1 else None
        rates = [
            each
            for each in self._measures("environment", "threshold")
            if each.threshold is not None and each.split and each.environment in (None, lone)
        ]
        rates.sort(key=lambda each: each.split != "ood")
        caught = next((each for each in rates if each.name == "sensitivity"), None)
        if caught is None:
            return ""
        alike = (m for m in rates if (m.split, m.threshold) == (caught.split, caught.threshold))
        if (spared := next((each for each in alike if each.name == "specificity"), None)) is None:
            return ""
        at = f"your threshold of {caught.threshold:g}"
        if not roles.threshold:
            at = f"a default threshold of {100 * (caught.threshold or 0):.2g}%"
        missed, flagged = (_per_hundred(1 - (each.value or 0)) for each in (caught, spared))
        where = f" {self._where(caught)}" if caught.split == "ood" else ""
        return (
            f"At {at}{where}, it misses {missed} of 100 cases with the outcome, and flags "
            f"{flagged} of 100 without it."
        )

    def _measures(self, *varying: str) -> list[Measure]:
        """The model's, on all the rows of a split unless a key is `varying`."""
        others = [key for key in About.model_fields if key not in ("method", "split", *varying)]
        return [
            measure
            for section in self.report.sections
            for measure in section.measures
            if measure.method == self.model and measure.value is not None
            if all(getattr(measure, key) is None for key in others)
        ]

    def _scores(self, has_range: bool) -> str:
        overall = self._measures()
        names = {measure.name for measure in overall}
        name = next((each for each in _SCORES if each in names), None)
        if name is None:
            return next((t.lead.figures for t in self.found if t.lead.figures), "")
        # The mean over the fits is the one that findings quote.
        quoted = f"{name}_by_fit" if f"{name}_by_fit" in names else name
        by_split = {each.split: each for each in reversed(overall) if each.name == quoted}
        if has_range and "id" in by_split and not self.report.provenance.roles.holdout:
            # The range comes from those same left-out environments, and would compete with it.
            by_split.pop("ood", None)
        scores = (
            f"{format_interval(each.value, each.low, each.high)} {self._where(each)}"
            for each in (by_split[key] for key in ("id", "ood", None) if key in by_split)
        )
        return f"{SCORE_NAMES[name]} {'; '.join(scores)}."

    def _typical_error(self) -> str:
        own = [each for each in self._measures() if each.name == "mean_absolute_error"]
        if not own or self.report.provenance.classes:
            return ""
        error = min(own, key=lambda each: each.split != "ood")
        where = f" {self._where(error)}" if error.split == "ood" else ""
        size = float(f"{error.value:.2g}")
        target = self.report.provenance.roles.target
        return f'A prediction{where} is off by {size:,g} on average, in the units of "{target}".'

    @property
    def _original(self) -> str:
        """The model, or the one that it mends."""
        return self.report.provenance.mended.get(self.model, self.model)

    def _blanks(self) -> str:
        provenance = self.report.provenance
        if not (blank := provenance.unpredicted.get(self._original)):
            return ""
        return (
            f"It gave no prediction for {blank:,} of the {provenance.rows_used:,} rows, which its "
            "scores leave out."
        )

    def _training(self) -> str:
        provenance = self.report.provenance
        is_own = self._original in provenance.supplied
        if not is_own or provenance.roles.trained_on == "none" or not self._scores(False):
            return ""
        if provenance.roles.trained_on is None:
            return "If these rows helped to train it (not stated), new cases may score lower."
        return "Expect new cases to score lower than the rows that it was trained on."

    def _without_outcomes(self) -> list[str]:
        """What was said of the model where it cannot be scored, whatever else leads the answer."""
        unlabelled = self.report.provenance.unlabelled
        about_them = {
            at
            for at, section in enumerate(self.report.sections)
            for each in (*section.findings, *section.measures)
            if each.method and each.environment in unlabelled
        }
        own = (topic.lead for topic in self.found if topic.section in about_them)
        return [each.brief for each in own if each.method and each.brief][:_MOST_FORECASTS]

    def _where(self, measure: Measure) -> str:
        provenance = self.report.provenance
        roles, is_supplied = provenance.roles, self._original in provenance.supplied
        if measure.split == "ood" and roles.holdout:
            return f"in the held-out {format_names(roles.holdout, most=3)}"
        if measure.split == "ood":
            return "in environments that it never saw" if roles.environment else "on later rows"
        if is_supplied:
            return "on the rows that are not held out" if roles.holdout else "on these rows"
        pooled = " of its training environments, all together" if roles.environment else ""
        return f"on unseen rows{pooled}"


def _per_hundred(share: float) -> str:
    """A few errors must not read as none."""
    return "under 1" if 0 < share < 0.005 else f"{100 * share:.0f}"
