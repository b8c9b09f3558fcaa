"""What a report comes to for whoever must decide: whether to deploy, where it fails, what to do.

Nothing is measured here. Each verdict follows from the outcomes of the answers and findings, and
none says that a model is good enough, which only its user can judge.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from auditor.api.answers import answered_models, models_in_question
from auditor.api.chapters import is_fault
from auditor.api.formats import format_names, uncapitalised
from auditor.api.headline_scores import HeadlineScores
from auditor.api.report import (
    VOIDS_ANY_MODEL,
    VOIDS_TRAINED_MODELS,
    Answer,
    Question,
    Report,
    Section,
)
from auditor.api.stats import Outcome
from auditor.api.topics import Topic, distinct_topics, section_title, topics

_OPEN: dict[Question, str] = {
    "data": "whether the data can be trusted",
    "performance": "whether it works here",
    "transfer": "whether it holds up elsewhere",
    "confounding": "whether it leans on a confounder",
    "groups": "whether it fails some group",
}
_ENOUGH_STEPS = 3
# A failure is local if its environments are at most these shares of all, by count and by rows.
_FEW_PLACES, _FEW_ROWS = 1 / 3, 0.1
_UNTIL = "until it has passed a test on new cases from there."
_FEWEST_RIVALS = 3
_TEST_ELSEWHERE = "Test it on cases from each new site before relying on it there."


@dataclass(frozen=True)
class Step:
    text: str
    was_measured: bool = False
    """Whether the audit tried it and saw it help. Otherwise it is only the usual advice."""
    limit: str = ""
    """What a step that was measured was not shown to do."""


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
    errors: str = ""
    """What it misses and flags per 100 cases, if it was scored at a threshold."""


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
    facts: list[Topic]
    """The same, with each concern that restates another folded into it."""

    @classmethod
    def of(cls, report: Report, model: str | None) -> "_Grounds":
        def own(section: Section) -> Section:
            findings = tuple(f for f in section.findings if f.method in (None, model))
            return section.model_copy(update={"findings": findings})

        # Without answers no model was singled out, so a concern about any of them counts.
        sections = list(map(own, report.sections)) if report.answers and model else report.sections
        answers = {each.question: each for each in report.answers if each.method in (None, model)}
        return cls(report, model, answers, topics(sections), distinct_topics(sections))

    def decision(self) -> Decision:
        concerns = [topic for topic in self.found if topic.outcome == "concern"]
        voiding = [topic for topic in concerns if self._voids(topic)]
        faults = list(filter(is_fault, concerns))
        harms = list(filter(_is_harm, concerns))
        outcome, verdict, reason = self._verdict(concerns, voiding, harms)
        failures = voiding or harms or faults or concerns
        steps = self._steps(concerns, voiding, harms)
        figures = errors = ""
        if self.model is not None:
            scores = HeadlineScores(self.report, self.model, self.found)
            figures, errors = scores.figures(bool(voiding)), "" if voiding else scores.errors()
        if self._unscored and not voiding:
            follow_up = " or follow-up" if self.report.provenance.follow_up else ""
            reason += f" It was not scored in {self._unscored}, for lack of outcomes{follow_up}."
        named = tuple(concerns), tuple(failures)
        return Decision(
            self.model, outcome, verdict, reason.strip(), figures, *named, steps, errors
        )

    @property
    def _unscored(self) -> str:
        """The names of the environments for which the model has no score."""
        return format_names(self.report.provenance.unlabelled, most=3) if self.model else ""

    def _failing(self) -> list[str]:
        """Where harm was shown. Empty if any harm is not tied to environments that were scored."""
        scored, places = self.report.provenance.environments, []
        for fact in self.facts:
            harms = list(filter(_is_harm, (fact, *fact.restatements)))
            if harms and not (harms[0].places and scored.keys() >= set(harms[0].places)):
                return []
            places += [name for each in harms for name in each.places if name in scored]
        return list(dict.fromkeys(places))

    def _harmful(self, harms: list[Topic]) -> tuple[str, str]:
        """The verdict, and a sentence on how widespread the harm is."""
        provenance, failing = self.report.provenance, self._failing()
        verdict, sizes = "Do not deploy it as it is", provenance.environments
        if all(topic.question == "transfer" for topic in harms):
            verdict += ": it cannot be relied on everywhere"
        if not failing or len(sizes) < 2:
            return verdict, ""
        share = sum(sizes[name] for name in failing) / sum(sizes.values())
        percent = "under 1%" if share < 0.01 else f"{share:.0%}"
        count = f"{len(failing):,} of the {len(sizes):,} environments"
        # To fail in the only new environment is no local matter, however small it is.
        is_local = share <= _FEW_ROWS and all(
            sum(name in failing for name in among) <= _FEW_PLACES * len(among)
            for among in (sizes, provenance.roles.holdout)
        )
        if is_local and all(topic.question == "transfer" for topic in harms):
            return f"Do not deploy it as it is: it fails in {count}", (
                f" Those hold {percent} of the rows; elsewhere a failure was not shown, but may "
                "exist."
            )
        scored = " that were scored" if provenance.unlabelled else ""
        return verdict, f" It was shown to fail in {count}{scored}, with {percent} of the rows."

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
            reason = f"{self._headline((harms or concerns)[0])}."
            if self.model is None:
                return (
                    "concern",
                    "No model was audited, but the data raise a concern",
                    reason + more,
                )
            if harms:
                verdict, extent = self._harmful(harms)
                reason += extent
                if harms[0] is not concerns[0]:
                    reason += f" Also, {uncapitalised(self._headline(concerns[0]))}."
                return "concern", verdict, reason + more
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
        judged = ""
        if not self.report.provenance.roles.require:
            judged = " No criteria were stated, so judge whether its scores are good enough."
        if state["performance"] != "clear":
            verdict = "Not ready to deploy: it is not yet shown to work"
            return "inconclusive", verdict, f"No fault was shown.{gaps}"
        luck = self._chosen_by_luck()
        if state["transfer"] != "clear":
            verdict = "Not ready for a new site: it beats guessing here, but is unproven elsewhere"
        elif unsettled or state["data"] != "clear":
            verdict = "Not ready to deploy: it beats guessing and holds up, but a question is open"
        elif luck:
            verdict = "Not ready for a new site: it held up, but most of the methods did not"
        elif self._unscored:
            verdict = "Not ready for every site: it held up only where it could be scored"
        else:
            verdict = "Nothing found stands against deploying it at sites like these"
            judged = judged or " It meets the criteria that were stated."
            return "clear", verdict, f"It beats guessing and held up at each site.{judged}{gaps}"
        return "inconclusive", verdict, f"No fault was shown.{luck}{judged}{gaps}"

    def _chosen_by_luck(self) -> str:
        """Of many methods that were picked among by their scores elsewhere, one may just scrape by.

        A sentence if most of the others failed there, and otherwise nothing.
        """
        provenance = self.report.provenance
        others = set(provenance.methods) - {self.model, *provenance.supplied, *provenance.mended}
        failed = others & {
            each.method
            for each in self.report.findings
            if (each.outcome, each.question) == ("concern", "transfer")
        }
        if self.model in provenance.supplied or len(failed) < max(_FEWEST_RIVALS, len(others) / 2):
            return ""
        return (
            f" But {len(failed)} of the {len(others)} other methods did not hold up, and this one "
            "was picked by its scores, so it may have been lucky."
        )

    def _headline(self, topic: Topic) -> str:
        title = section_title(self.report.sections[topic.section])
        headline = topic.headline or f'The check "{title}" raised a concern'
        columns = [each.feature for each in topic.findings if each.feature]
        if topic.question != "data" or not columns:
            return headline
        return f"In {format_names(dict.fromkeys(columns), most=2)}, {uncapitalised(headline)}"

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
        unmended = [topic for topic in harms if topic in concerns]
        scored = self.report.provenance.environments
        places = dict.fromkeys(name for topic in harms for name in topic.places if name in scored)
        barred = format_names(places, most=3, last="or")
        bar = [f"Do not use it in {barred} {_UNTIL}"] if barred else []
        # A remedy for every such failure comes first.
        texts = bar + measured if any(topic.places for topic in unmended) else measured + bar
        texts += _advice(mending[:1])
        texts += [f"Do not rely on it in {self._unscored} {_UNTIL}"] if self._unscored else []
        texts += _advice(unmended)
        texts += _advice(t for t in open_ if t.outcome == "failed" or t.question == "performance")
        texts += _advice(filter(is_fault, concerns))
        if self.model is not None and len(set(texts)) < _ENOUGH_STEPS:
            texts.append(_TEST_ELSEWHERE)
        # Beside a harm that was measured, advice on mere differences would only distract.
        texts += [] if harms else _advice(open_ if is_sound else concerns)
        texts += self._to_settle() if is_sound else []
        # To name only some of the places would imply that it mends the others.
        are_all_placed = barred and all(topic.places for topic in harms)
        which = f"the failure in {barred}" if are_all_placed else "any failure"
        limit = ""
        if harms:
            limit = f"It lowered the error, but was not shown to end {which}: audit again with it."
            limit = self._after_the_remedy(remedies) or limit
        return tuple(
            Step(text, True, limit) if text in measured else Step(text)
            for text in dict.fromkeys(texts)
        )

    def _after_the_remedy(self, remedies: list[Topic]) -> str:
        """What was found of the mended model, if it was audited with the remedy that is named."""
        provenance = self.report.provenance
        name = next((new for new, old in provenance.mended.items() if old == self.model), None)
        if name is None or any(topic.lead.remedy != provenance.remedy for topic in remedies):
            return ""
        after = _Grounds.of(self.report, name)
        if not any(map(_is_harm, after.found)):
            return f'With it, no failure was shown: see the answers for "{name}".'
        places = format_names(after._failing(), most=3)
        return f"With it, the model still fails{f' in {places}' if places else ''}."

    def _to_settle(self) -> Iterator[str]:
        for question, words in _OPEN.items():
            answer = self.answers.get(question)
            if answer and answer.outcome == "inconclusive" and question != "transfer":
                yield f"Settle {words}, which may take more cases."
        roles = self.report.provenance.roles
        if self.model is not None and not roles.subgroups:
            yield "Name the groups that it must serve, and audit again."


def _is_harm(topic: Topic) -> bool:
    """Whether it is a fault that was measured of a model, and not only of the data."""
    return is_fault(topic) and bool(topic.lead.method)


def _advice(found: Iterable[Topic]) -> Iterator[str]:
    """Each says which column it is about, since it no longer stands beside its finding."""
    for lead in (topic.lead for topic in found):
        if lead.advice and lead.feature and f'"{lead.feature}"' not in lead.advice:
            yield f'For "{lead.feature}": {uncapitalised(lead.advice)}'
        elif lead.advice:
            yield lead.advice


def _listing(opening: str, questions: Sequence[Question]) -> str:
    return f" {opening}: {'; '.join(_OPEN[each] for each in questions)}." if questions else ""
