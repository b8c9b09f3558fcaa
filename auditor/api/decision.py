"""What a report comes to for whoever must decide: whether to deploy, where it fails, what to do.

Nothing is measured here. Each verdict follows from the outcomes of the answers and findings, and
none says that a model is good enough, which only its user can judge.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from auditor.api.answers import answered_models, models_in_question
from auditor.api.chapters import is_fault
from auditor.api.formats import format_interval, format_names, uncapitalised
from auditor.api.report import (
    VOIDS_ANY_MODEL,
    VOIDS_TRAINED_MODELS,
    About,
    Answer,
    Measure,
    Question,
    Report,
    Section,
)
from auditor.api.stats import SCORE_NAMES, Outcome
from auditor.api.topics import Topic, section_title, topics

_HEADLINE_SCORES = ("auc", "r2", "balanced_accuracy", "accuracy", "rank_correlation")
_OPEN: dict[Question, str] = {
    "data": "whether the data can be trusted",
    "performance": "whether it works here",
    "transfer": "whether it holds up elsewhere",
    "confounding": "whether it leans on a confounder",
    "groups": "whether it fails some group",
}
_ENOUGH_STEPS, _MOST_FORECASTS = 3, 2
_TEST_ELSEWHERE = "Test it on cases from each new site before relying on it there."


@dataclass(frozen=True)
class Step:
    text: str
    was_measured: bool = False
    """Whether the audit tried it and saw it help. Otherwise it is only the usual advice."""


@dataclass(frozen=True)
class Decision:
    model: str | None
    outcome: Outcome
    verdict: str
    """Whether to deploy it, in a few words."""
    reason: str
    figures: str
    """How well it scores, also where there are no outcomes. Empty if no check scored it."""
    concerns: tuple[Topic, ...]
    """Every one about this model or the data, the gravest first."""
    failures: tuple[Topic, ...]
    """Those of `concerns` that say where it fails: what was measured of the model, if anything."""
    steps: tuple[Step, ...]
    """What to do, in order."""


def decisions(report: Report) -> list[Decision]:
    """One for each model that has answers. With no model, or in format 1, there is one."""
    provenance = report.provenance
    trained = [each for each in provenance.methods if each not in provenance.supplied]
    usual = models_in_question(report.sections, provenance.supplied, trained)[:1]
    models: Sequence[str | None] = answered_models(report.answers) or usual or [None]
    return [_Grounds.of(report, model).decision() for model in models]


@dataclass(frozen=True)
class _Grounds:
    report: Report
    model: str | None
    answers: dict[Question, Answer]
    found: list[Topic]

    @classmethod
    def of(cls, report: Report, model: str | None) -> "_Grounds":
        def own(section: Section) -> Section:
            findings = tuple(f for f in section.findings if f.method in (None, model))
            return section.model_copy(update={"findings": findings})

        # Without answers no model was singled out, so a concern about any of them counts.
        sections = list(map(own, report.sections)) if report.answers and model else report.sections
        answers = {each.question: each for each in report.answers if each.method in (None, model)}
        return cls(report, model, answers, topics(sections))

    def decision(self) -> Decision:
        concerns = [topic for topic in self.found if topic.outcome == "concern"]
        voiding = [topic for topic in concerns if self._voids(topic)]
        faults = list(filter(is_fault, concerns))
        harms = [topic for topic in faults if topic.lead.method]
        outcome, verdict, reason = self._verdict(concerns, voiding, harms)
        failures = voiding or harms or faults or concerns
        steps = self._steps(concerns, voiding, harms)
        figures = "" if self.model is None else self._figures(bool(voiding))
        if not voiding:
            figures = " ".join([figures, *self._without_outcomes()]).strip()
        return Decision(
            self.model, outcome, verdict, reason, figures, tuple(concerns), tuple(failures), steps
        )

    def _voids(self, topic: Topic) -> bool:
        is_supplied = self.model in self.report.provenance.supplied
        limit = VOIDS_ANY_MODEL if is_supplied else VOIDS_TRAINED_MODELS
        return topic.question == "data" and topic.gravity <= limit

    def _verdict(
        self, concerns: list[Topic], voiding: list[Topic], harms: list[Topic]
    ) -> tuple[Outcome, str, str]:
        has_failed = any(topic.outcome == "failed" for topic in self.found)
        more = " Part of the audit failed, so there may be more." if has_failed else ""
        if voiding:
            reason = f"{self._headline(voiding[0])}, which voids the scores.{more}"
            return "concern", "Do not rely on these results until the data are mended", reason
        if concerns:
            reason = f"{self._headline(concerns[0])}."
            if harms and harms[0] is not concerns[0]:
                reason += f" Also, {uncapitalised(self._headline(harms[0]))}."
            if self.model is None:
                return (
                    "concern",
                    "No model was audited, but the data raise a concern",
                    reason + more,
                )
            if harms and all(topic.question == "transfer" for topic in harms):
                return (
                    "concern",
                    "Do not deploy it as it is: it cannot be relied on everywhere",
                    reason + more,
                )
            if harms:
                return "concern", "Do not deploy it as it is", reason + more
            reason += " No harm to the model itself was shown."
            return "concern", "Do not deploy it yet: a concern must be settled first", reason + more
        if has_failed:
            reason = "Part of the audit failed, so it gives no all-clear."
            return "failed", "Do not deploy it on this evidence", reason
        return self._without_concern()

    def _without_concern(self) -> tuple[Outcome, str, str]:
        outcomes = {each.outcome for each in self.answers.values() or self.found}
        if not outcomes & {"clear", "inconclusive"}:
            reason = "No check reached a conclusion, so this is no all-clear."
            return "not_applicable", "This audit cannot say whether to deploy", reason
        if self.model is None or not self.answers:
            outcome: Outcome = "inconclusive" if "inconclusive" in outcomes else "clear"
            reason = "The data leave some questions open." if outcome == "inconclusive" else ""
            reason += " No model was audited." if self.model is None else ""
            return outcome, "The checks that ran raised no concern", reason.strip()
        state = {q: self.answers[q].outcome if q in self.answers else None for q in _OPEN}
        unsettled = [q for q in _OPEN if state[q] in ("inconclusive", "failed")]
        unseen = [q for q in _OPEN if state[q] != "clear" and q not in unsettled]
        gaps = _listing("Still open", unsettled) + _listing(
            "Examined in part or not at all", unseen
        )
        if state["performance"] != "clear":
            verdict = "Not ready to deploy: it is not yet shown to work"
        elif state["transfer"] != "clear":
            verdict = "Not ready for a new site: it works here, but is unproven elsewhere"
        elif unsettled or state["data"] != "clear":
            verdict = "Not ready to deploy: it works and holds up, but a question is open"
        else:
            judged = "It meets the criteria that were stated."
            if not self.report.provenance.roles.require:
                judged = "No criteria were stated, so judge whether its scores are good enough."
            verdict = "Nothing found stands against deploying it at sites like these"
            return "clear", verdict, f"It works here and held up at each site. {judged}{gaps}"
        return "inconclusive", verdict, f"No fault was shown.{gaps}"

    def _headline(self, topic: Topic) -> str:
        title = section_title(self.report.sections[topic.section])
        return topic.headline or f'The check "{title}" raised a concern'

    def _steps(
        self, concerns: list[Topic], voiding: list[Topic], harms: list[Topic]
    ) -> tuple[Step, ...]:
        if voiding:
            texts = [*_advice(voiding), "Then audit again, and decide on those results."]
            return tuple(map(Step, dict.fromkeys(texts)))
        remedies = [t for t in self.found if t.question == "remedy" and t.lead.remedy]
        measured = list(_advice(t for t in remedies if t.outcome == "clear"))
        is_sound = not concerns
        # The advice on many a concern is that very remedy.
        concerns = [topic for topic in concerns if topic.lead.advice not in measured]
        mending = [topic for topic in concerns if topic.question == "data" and is_fault(topic)]
        open_ = [t for t in self.found if t.outcome in ("failed", "inconclusive")]
        texts = [*_advice(mending[:1]), *measured, *_advice(t for t in harms if t in concerns)]
        texts += _advice(t for t in open_ if t.outcome == "failed" or t.question == "performance")
        texts += _advice(filter(is_fault, concerns))
        if self.model is not None and len(set(texts)) < _ENOUGH_STEPS:
            texts.append(_TEST_ELSEWHERE)
        # Beside a harm that was measured, advice on mere differences would only distract.
        texts += [] if harms else _advice(open_ if is_sound else concerns)
        texts += self._to_settle() if is_sound else []
        return tuple(Step(text, text in measured) for text in dict.fromkeys(texts))

    def _to_settle(self) -> Iterator[str]:
        for question, words in _OPEN.items():
            answer = self.answers.get(question)
            if answer and answer.outcome == "inconclusive" and question != "transfer":
                yield f"Settle {words}, which may take more cases."
        roles = self.report.provenance.roles
        if self.model is not None and not roles.subgroups:
            yield "Name the groups that it must serve, and audit again."

    def _figures(self, are_void: bool) -> str:
        provenance = self.report.provenance
        others = [key for key in About.model_fields if key not in ("method", "split")]
        overall = [
            measure
            for section in self.report.sections
            for measure in section.measures
            if measure.method == self.model and measure.value is not None
            if all(getattr(measure, key) is None for key in others)
        ]
        names = {measure.name for measure in overall}
        name = next((each for each in _HEADLINE_SCORES if each in names), None)
        if name is None:
            return next((t.lead.figures for t in self.found if t.lead.figures), "")
        # The mean over the fits is the one that findings quote.
        quoted = f"{name}_by_fit" if f"{name}_by_fit" in names else name
        by_split = {each.split: each for each in reversed(overall) if each.name == quoted}
        scores = [self._score(by_split[key]) for key in ("id", "ood", None) if key in by_split]
        text = f"{SCORE_NAMES[name]} {'; '.join(scores)}."
        if are_void:
            return f"Not to be trusted: {text}"
        is_own = provenance.mended.get(str(self.model), self.model) in provenance.supplied
        if is_own and provenance.roles.trained_on is None:
            text += " That is too good if it was trained on these rows, which was not stated."
        elif is_own and provenance.roles.trained_on != "none":
            text += " Its scores are too good on the rows that it was trained on."
        return text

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

    def _score(self, measure: Measure) -> str:
        provenance = self.report.provenance
        roles = provenance.roles
        where = "on these rows" if self.model in provenance.supplied else "on unseen rows"
        if measure.split == "ood" and roles.holdout:
            where = f"in the held-out {format_names(roles.holdout, most=3)}"
        elif measure.split == "ood":
            where = "in environments that it never saw" if roles.environment else "on later rows"
        elif roles.holdout and self.model in provenance.supplied:
            where = "on the rows that are not held out"
        elif roles.environment and self.model not in provenance.supplied:
            where += " where it was trained"
        return f"{format_interval(measure.value, measure.low, measure.high)} {where}"


def _advice(found: Iterable[Topic]) -> Iterator[str]:
    """Each says which column it is about, since it no longer stands beside its finding."""
    for lead in (topic.lead for topic in found):
        if lead.advice and lead.feature and f'"{lead.feature}"' not in lead.advice:
            yield f'For "{lead.feature}": {uncapitalised(lead.advice)}'
        elif lead.advice:
            yield lead.advice


def _listing(opening: str, questions: Sequence[Question]) -> str:
    return f" {opening}: {'; '.join(_OPEN[each] for each in questions)}." if questions else ""
