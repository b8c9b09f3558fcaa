"""Answers the reader's six questions from the findings of all the checks.

The gravest concern on a question decides it. Clear needs every deciding finding to be clear, and
every check that could give one to have run.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from auditor.api import (
    Answer,
    Finding,
    Outcome,
    Question,
    Roles,
    Section,
    Topic,
    format_names,
    topics,
)
from auditor.api.answers import IN_PART, NOT_EXAMINED, QUESTIONS, models_in_question
from auditor.api.report import VOIDS_ANY_MODEL, VOIDS_TRAINED_MODELS
from auditor.api.topics import distinct_topics
from auditor.engine.audit.sentences import (
    MOST_SENTENCES,
    about_the_model,
    as_clause,
    brief_of,
    figures_of,
    first_sentences,
    in_short,
)


@dataclass(frozen=True)
class Examiner:
    """An installed check, whether or not it is in the audit."""

    check: str
    title: str
    question: Question | None
    decides: bool
    """Whether a Clear on its question needs it."""
    unmet: str | None = None
    """Why it does not apply to the study."""
    is_chosen: bool = True
    """The engine's own findings may give a check a section though it did not run."""


def make_answers(
    sections: Sequence[Section],
    examiners: Sequence[Examiner],
    roles: Roles,
    supplied: Sequence[str],
    trained: Sequence[str],
) -> tuple[Answer, ...]:
    """Six for each model in `supplied`, or else for the leader of those `trained`."""
    models: Sequence[str | None] = models_in_question(sections, supplied, trained) or [None]
    evidence = (_Evidence(sections, examiners, roles, each, each in supplied) for each in models)
    return tuple(each.answer(question) for each in evidence for question in QUESTIONS)


def qualified(sections: Sequence[Section], examiners: Sequence[Examiner]) -> tuple[Section, ...]:
    """A section with no concern on its own question says so if another section has one."""
    questions = {each.check: each.question for each in examiners}

    def with_outcome(
        section: Section, question: Question | None, outcome: Outcome
    ) -> list[Finding]:
        return [
            f
            for f in section.findings
            if question and (f.question, f.outcome) == (question, outcome)
        ]

    def qualify(section: Section) -> Section:
        question = questions.get(section.check)
        if with_outcome(section, question, "concern"):
            return section
        cleared = {finding.method for finding in with_outcome(section, question, "clear")}
        titles = [
            other.title
            for other in sections
            for finding in with_outcome(other, question, "concern")
            if cleared and (finding.method is None or cleared & {None, finding.method})
        ]
        if not titles:
            return section
        names = format_names(dict.fromkeys(titles))
        caveat = f"This is no all-clear: a concern on the same question stands under {names}."
        return section.model_copy(update={"summary": f"{section.summary} {caveat}".strip()})

    return tuple(map(qualify, sections))


@dataclass(frozen=True)
class _Evidence:
    """All that the audit found about one model and the data."""

    sections: Sequence[Section]
    examiners: Sequence[Examiner]
    roles: Roles
    model: str | None
    is_supplied: bool

    def answer(self, question: Question) -> Answer:
        found = topics(self._sections_on(question))
        if question == "remedy":
            outcome, sentences = self._remedy(found)
        elif any(topic.outcome == "concern" for topic in found):
            outcome, sentences = self._concern(question, found)
        else:
            outcome, sentences = self._no_concern(question, found)
        grounds = [topic for topic in found if topic.outcome == "concern" or _decides(topic)]
        checks = [self.sections[topic.section].check for topic in grounds]
        checks += [each.check for each in self._failed(question)]
        return Answer(
            question=question,
            method=self.model,
            outcome=outcome,
            in_part=outcome == "not_applicable" and IN_PART in sentences,
            message=first_sentences(" ".join(dict.fromkeys(sentences))),
            evidence=tuple(dict.fromkeys(checks)),
        )

    def _concern(self, question: Question, found: list[Topic]) -> tuple[Outcome, list[str]]:
        """It quotes no clear finding, since that would reassure beside a concern."""
        facts = distinct_topics(self._sections_on(question))
        lead, *others = (topic for topic in facts if topic.outcome == "concern")
        sentences = [brief_of(topic) for topic in about_the_model(lead)]
        sentences += figures_of([topic for topic in found if topic.outcome != "concern"])
        if len(lead.findings) > 1 and lead.other_names:
            others.append(lead)
        if len(sentences) + len(others) > MOST_SENTENCES and len(sentences) == 1:
            sentences.append(brief_of(about_the_model(others.pop(0))[0]))
        if len(sentences) + len(others) > MOST_SENTENCES:
            sentences.append(in_short(others, lead))
        else:
            sentences += [
                in_short([topic], lead) if topic is lead else brief_of(about_the_model(topic)[0])
                for topic in others
            ]
        if question == "confounding" and not (self.roles.confounders or lead.lead.confounder):
            sentences.append(
                "That is a sign in the data only: no confounder was tagged, so whether the model "
                "leans on one was not tested."
            )
        if len(sentences) == 1 and lead.headline:
            sentences.insert(0, f"{lead.headline}.")
        return "concern", sentences

    def _no_concern(self, question: Question, found: list[Topic]) -> tuple[Outcome, list[str]]:
        owners = {each.check for each in self.examiners if each.question == question}
        deciding = [topic for topic in found if _decides(topic)]
        # The model's scores come first, since they are what the reader looks for.
        deciding.sort(key=lambda topic: not topic.lead.figures)
        clear = [topic for topic in deciding if topic.outcome == "clear"]
        unsettled = [topic for topic in deciding if topic.outcome in ("inconclusive", "failed")]
        if failed := self._failed(question):
            opening = f"{_checks(failed)} failed, so this has no answer."
            return "failed", [opening, *figures_of(clear)]
        if not any(self.sections[topic.section].check in owners for topic in clear + unsettled):
            own = (topic for topic in found if self.sections[topic.section].check in owners)
            examined = [topic for topic in own if topic.outcome in ("clear", "inconclusive")]
            if in_part := unsettled + clear + examined:
                reason = self._why_not(question, [])
                return "not_applicable", [IN_PART, reason, brief_of(in_part[0])]
            return "not_applicable", [NOT_EXAMINED, self._why_not(question, deciding)]

        obstacles = []
        if question != "data" and (fault := self._voiding_fault()):
            obstacles.append(f"This cannot be told until the data are mended: {as_clause(fault)}.")
        if left_out := self._left_out(question):
            obstacles += [IN_PART, self._not_run(left_out)]
        if obstacles or unsettled:
            sentences = obstacles + figures_of(clear) + [brief_of(topic) for topic in unsettled[:2]]
            if len(sentences) == 1:
                sentences.append("That is no all-clear.")
            return "inconclusive", sentences
        scope = self._other_concerns(clear) if question == "data" else self._scope(question)
        return "clear", [brief_of(topic) for topic in clear][: MOST_SENTENCES - len(scope)] + scope

    def _remedy(self, found: list[Topic]) -> tuple[Outcome, list[str]]:
        """Only a remedy that was tried has an outcome. Any other advice is said to be untried."""
        # Where a code does not decide, Clear means that its remedy was tried and gained nothing.
        tried = [each for each in found if _decides(each) or each.outcome != "not_applicable"]
        helped = [each for each in tried if each.outcome == "clear" and _decides(each)]
        if raised := [each for each in found if each.outcome == "concern"]:
            if not helped:
                return self._concern("remedy", found)
            return "concern", [
                brief_of(helped[0]),
                brief_of(raised[0]),
                helped[0].lead.advice or "",
            ]
        if fault := self._voiding_fault():
            opening = f"Mend the data and audit again: {as_clause(fault)}."
            return "not_applicable", [opening, *filter(None, [fault.lead.advice])]
        concerns = [t for t in distinct_topics(self._sections_on(None)) if t.outcome == "concern"]
        concerns.sort(key=lambda topic: topic.lead.question == "data")
        # The advice on a fault's cause is more exact than that on the fault.
        usual = [
            f"On the concern that {as_clause(topic)}: {each.lead.advice}"
            for topic in concerns
            for each in about_the_model(topic)[::-1]
            if each.lead.advice
        ][:1]
        if helped:
            return "clear", [brief_of(helped[0]), *filter(None, [helped[0].lead.advice])]
        if failed := self._failed("remedy"):
            return "failed", [f"{_checks(failed)} failed, at least in part.", *usual]
        attempts = sorted(tried, key=_decides, reverse=True)[:1]
        said = [brief_of(topic) for topic in attempts]
        if not concerns and not any(topic.lead.remedy for topic in attempts):
            return "not_applicable", ["No fault was shown, so no remedy is proposed.", *said]
        if not tried:
            return "not_applicable", ["No remedy was tried in this audit.", *usual]
        outcome: Outcome = (
            "not_applicable" if attempts[0].outcome == "not_applicable" else "inconclusive"
        )
        return outcome, [*said, *([attempts[0].lead.advice] if attempts[0].lead.advice else usual)]

    def _sections_on(self, question: Question | None) -> list[Section]:
        """With only their findings about this model or the data, and on `question` if given."""

        def counts(finding: Finding) -> bool:
            about_it = self.model is None or finding.method in (None, self.model)
            return about_it and question in (None, finding.question)

        return [
            section.model_copy(update={"findings": tuple(filter(counts, section.findings))})
            for section in self.sections
        ]

    def _voiding_fault(self) -> Topic | None:
        limit = VOIDS_ANY_MODEL if self.is_supplied else VOIDS_TRAINED_MODELS
        faults = (each for each in topics(self._sections_on("data")) if each.outcome == "concern")
        return next((fault for fault in faults if fault.gravity <= limit), None)

    def _failed(self, question: Question) -> list[Examiner]:
        failed = {s.check for s in self.sections for f in s.findings if f.outcome == "failed"}
        return [
            each for each in self.examiners if each.question == question and each.check in failed
        ]

    def _left_out(self, question: Question) -> list[Examiner]:
        """The checks that a Clear needs and that apply, but were not chosen."""
        ran = {section.check for section in self.sections}
        needed = (each for each in self.examiners if each.question == question and each.decides)
        return [
            each for each in needed if not (each.unmet or (each.is_chosen and each.check in ran))
        ]

    def _not_run(self, left_out: list[Examiner]) -> str:
        verb = "was" if len(left_out) == 1 else "were"
        text = f"{_checks(left_out)} {verb} not among those chosen"
        if left_out[0].question == "confounding" and self.roles.confounders:
            text += f", which leaves {format_names(self.roles.confounders)} unchecked"
        return f"{text}."

    def _why_not(self, question: Question, deciding: list[Topic]) -> str:
        untagged = {
            "transfer": not self.roles.environment and "the environment, such as a site or a year",
            "confounding": not self.roles.confounders and "a suspected confounder",
            "groups": not self.roles.subgroups and "a subgroup",
        }
        if role := untagged.get(question):
            return f"No column was tagged as {role}."
        if left_out := self._left_out(question):
            return self._not_run(left_out)
        if deciding:
            return brief_of(deciding[0])
        owners = {
            each.check for each in self.examiners if each.question == question and each.decides
        }
        for section in self.sections:
            if section.check in owners and section.findings:
                reason = section.findings[0].message.removeprefix("This check was not run. ")
                return f'The check "{section.title}" did not apply. {reason}'
        return "No check in this audit is made for it."

    def _scope(self, question: Question) -> list[str]:
        """What a Clear does not cover."""
        judged_there = self.is_supplied and self.roles.trained_on == "training"
        if question == "performance" and self.roles.holdout and not judged_there:
            return [f"This does not cover the held-out {format_names(self.roles.holdout, most=4)}."]
        if question == "transfer":
            return ["This says nothing of an environment unlike those in the data."]
        if question == "confounding" and self.roles.confounders:
            return [f"This covers only {format_names(self.roles.confounders)}, as recorded."]
        if question == "groups" and self.roles.subgroups:
            return [f"This covers only the groups of {format_names(self.roles.subgroups)}."]
        return []

    def _other_concerns(self, clear: list[Topic]) -> list[str]:
        """A fault in the table, such as uneven blanks, may bear on transfer and not on trust."""
        own = {topic.section for topic in clear}
        found = topics(self._sections_on(None))
        return [
            f'A concern under "{self.sections[topic.section].title}" bears on another question: '
            f"{as_clause(topic)}."
            for topic in found
            if topic.outcome == "concern" and topic.section in own
        ][:1]


def _decides(topic: Topic) -> bool:
    return topic.concern is None or topic.concern.decides


def _checks(examiners: list[Examiner]) -> str:
    noun = "check" if len(examiners) == 1 else "checks"
    return f"The {noun} {format_names(each.title for each in examiners)}"
