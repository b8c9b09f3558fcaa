"""The reader's six questions, and a report's answers as the window, terminal and PDF list them."""

from collections.abc import Sequence
from dataclasses import dataclass

from auditor.api.display import OUTCOME_LABELS
from auditor.api.formats import format_names
from auditor.api.report import Answer, Question, Section

QUESTIONS: dict[Question, str] = {
    "data": "Can these data be trusted?",
    "performance": "Does the model work here?",
    "transfer": "Will it hold up elsewhere?",
    "confounding": "Does it lean on a confounder?",
    "groups": "Does it fail some group?",
    "remedy": "What would help?",
}
NOT_EXAMINED, IN_PART = "This was not examined.", "This was examined only in part."
"""How the message of such an answer opens."""


def answer_label(answer: Answer) -> str:
    if (answer.question, answer.outcome) == ("remedy", "clear"):
        return "Measured"
    if answer.outcome != "not_applicable":
        return OUTCOME_LABELS[answer.outcome]
    if answer.in_part:
        return "In part"
    return "None shown" if answer.question == "remedy" else "Not examined"


@dataclass(frozen=True)
class ListedAnswer:
    """An answer, once for all the models that it is the same for."""

    answer: Answer
    heading: str
    """The question, with those models' names unless they are all the models."""


def models_in_question(
    sections: Sequence[Section], supplied: Sequence[str], trained: Sequence[str]
) -> list[str]:
    """Those that a report's answers are about: the user's own, or else the leading method."""
    leaders = [s.leader for s in sections if s.leader is not None and s.leader in trained]
    return list(supplied) or [*leaders, *trained][:1]


def answered_models(answers: Sequence[Answer]) -> list[str]:
    """The models that the answers are about, in their order."""
    return list(dict.fromkeys(answer.method for answer in answers if answer.method))


def answers_title(answers: Sequence[Answer]) -> str:
    models = answered_models(answers)
    return f"Answers for {format_names(models, most=4)}" if models else "Answers"


def listed_answers(answers: Sequence[Answer]) -> list[ListedAnswer]:
    """Question by question."""
    alike: dict[Answer, list[Answer]] = {}
    for answer in sorted(answers, key=lambda each: list(QUESTIONS).index(each.question)):
        alike.setdefault(answer.model_copy(update={"method": None}), []).append(answer)
    everyone, listed = answered_models(answers), []
    for same in alike.values():
        heading, models = QUESTIONS[same[0].question], answered_models(same)
        if models != everyone:
            heading += f" For {format_names(models, most=4)}"
        listed.append(ListedAnswer(same[0], heading))
    return listed
