"""A report arranged by the reader's questions, for the window, the terminal and the PDF.

All of it comes from the report alone, so an outside check is placed as a built-in one is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from auditor.api.answers import (
    QUESTIONS,
    ListedAnswer,
    answer_label,
    answered_models,
    listed_answers,
)
from auditor.api.blocks import (
    AnyExhibit,
    Interval,
    IntervalChart,
    PanelChart,
    TableBlock,
    TextBlock,
    XYChart,
)
from auditor.api.display import OUTCOME_LABELS, PALETTE
from auditor.api.plain_words import speaks_of_bits
from auditor.api.report import USUAL_GRAVITY, Question, Report
from auditor.api.stats import Outcome
from auditor.api.topics import Topic, distinct_topics, section_title

MOST_EXHIBITS = 2


@dataclass(frozen=True)
class Evidence:
    """An exhibit, and where the report has it."""

    section: int
    position: int
    """Among that section's blocks."""
    block: AnyExhibit
    topic: Topic
    """The findings that it was chosen to show."""


@dataclass(frozen=True)
class Chapter:
    """All that the report says to one question."""

    question: Question | None
    """None for the last chapter, which gathers the findings that bear on no question."""
    answers: tuple[ListedAnswer, ...]
    """Empty in a report of format 1, and where `question` is None."""
    topics: tuple[Topic, ...]
    """About the data or a model that has answers: concerns first, and the gravest of them first."""
    rivals: tuple[Topic, ...]
    """Concerns and failures of the methods that were only tried beside those models."""
    exhibits: tuple[Evidence, ...]
    """The one or two that carry it. No exhibit is in two chapters."""

    @property
    def title(self) -> str:
        return QUESTIONS[self.question] if self.question else "Other findings"

    @property
    def outcome(self) -> Outcome:
        """The gravest of its answers', or else of its findings'."""
        found = [each.answer.outcome for each in self.answers] or [t.outcome for t in self.topics]
        return min(found, key=list(OUTCOME_LABELS).index, default="not_applicable")

    @property
    def label(self) -> str:
        """The word for `outcome`."""
        labels = (answer_label(e.answer) for e in self.answers if e.answer.outcome == self.outcome)
        return next(labels, OUTCOME_LABELS[self.outcome] if self.topics else "Not examined")


def chapters(report: Report) -> list[Chapter]:
    """One for each of the six questions, and one more if any finding belongs to none."""
    models, listed = answered_models(report.answers), listed_answers(report.answers)
    found: list[Chapter] = []
    for question in (*QUESTIONS, None):
        own, rivals = _topics_on(report, question, models)
        if question is None:
            own = [topic for topic in own if topic.outcome != "not_applicable" or topic.lead.note]
        if question or own or rivals:
            answers = tuple(each for each in listed if each.answer.question == question)
            taken = [each for chapter in found for each in chapter.exhibits]
            exhibits = _carrying(report, own, models, taken)
            found.append(Chapter(question, answers, tuple(own), tuple(rivals), exhibits))
    return found


def lead_picture(report: Report) -> Evidence | None:
    """The one chart for page one, about the first model that has answers.

    It shows the gravest fault that has a chart, or else how the model does elsewhere, or here.
    """
    models = answered_models(report.answers)[:1]
    questions: tuple[Question | None, ...] = ("transfer", "performance", *QUESTIONS, None)
    found = [t for q in dict.fromkeys(questions) for t in _topics_on(report, q, models)[0]]
    faults = sorted(filter(is_fault, found), key=lambda topic: topic.gravity)
    # Failures at sites keep their ranks among the faults, but the most widespread goes first.
    placed = filter(None, (topic.at_sites for topic in faults))
    widest = iter(sorted(placed, key=lambda topic: -len(topic.places)))
    faults = [next(widest) if topic.at_sites else topic for topic in faults]
    for topic in (*faults, *filter(_decides, found), *found):
        for evidence in _showing(report, topic, models):
            if _is_a_picture(about_models(evidence.block, report, models)):
                return evidence
    return None


def about_models(block: AnyExhibit, report: Report, models: Sequence[str]) -> AnyExhibit:
    """Without the rows or series of the report's other models, unless nothing would be left."""
    if models and isinstance(block, IntervalChart):
        kept = _intervals_of(block, report, models)
        return block.model_copy(update={"intervals": kept or block.intervals})
    return block


def headline_of(topic: Topic, report: Report) -> str:
    """What its check declared, or else that check's title."""
    return topic.headline or section_title(report.sections[topic.section])


def is_fault(topic: Topic) -> bool:
    """Whether it is a concern, and more than a difference that may do no harm."""
    return topic.outcome == "concern" and topic.gravity <= USUAL_GRAVITY


def _decides(topic: Topic) -> bool:
    return topic.concern is None or topic.concern.decides


def _topics_on(
    report: Report, question: Question | None, models: Sequence[str]
) -> tuple[list[Topic], list[Topic]]:
    """Those about the data or `models`, and the concerns and failures of other models."""

    def gathered(of_rivals: bool) -> list[Topic]:
        sections = []
        for section in report.sections:
            declared = {concern.code: concern.question for concern in section.concerns}
            findings = tuple(
                finding
                for finding in section.findings
                if (finding.question or declared.get(finding.code)) == question
                and (bool(models) and finding.method not in (None, *models)) == of_rivals
            )
            sections.append(section.model_copy(update={"findings": findings}))
        return distinct_topics(sections)

    return gathered(False), [t for t in gathered(True) if t.outcome in ("concern", "failed")]


def _carrying(
    report: Report, topics: list[Topic], models: Sequence[str], taken: list[Evidence]
) -> tuple[Evidence, ...]:
    """Each weighty topic's best exhibit, and then each one's second."""
    weighty = [t for t in topics if is_fault(t) or (_decides(t) and t.outcome != "concern")]
    weighty += [t for t in topics if t.outcome == "concern" and not is_fault(t)]
    each_topics = (list(_showing(report, topic, models)) for topic in weighty)
    places, chosen = {(each.section, each.position) for each in taken}, []
    for evidence in filter(None, chain(*zip_longest(*each_topics))):
        if (place := (evidence.section, evidence.position)) not in places:
            places.add(place)
            chosen.append(evidence)
    return tuple(chosen[:MOST_EXHIBITS])


def _showing(report: Report, topic: Topic, models: Sequence[str]) -> Iterator[Evidence]:
    """The exhibits that show a topic, the best first."""
    if topic.outcome in ("not_applicable", "failed"):
        return
    exhibits = [
        Evidence(at, position, block, topic)
        for at, section in enumerate(report.sections)
        for position, block in enumerate(section.blocks)
        if not isinstance(block, TextBlock)
    ]
    marking = {each.section for each in exhibits if each.block.supports}
    about = [topic.lead.method] if topic.lead.method else models
    exhibits = [each for each in exhibits if not about or _is_about(each.block, report, about)]
    # One that shows several facts at once, as a forest plot does, says the most in its room.
    exhibits.sort(key=lambda e: (isinstance(e.block, TableBlock), -len(e.block.supports)))
    for each in (topic, *topic.restatements):
        marked = [e for e in exhibits if each.lead.code in e.block.supports]
        unmarked = [e for e in exhibits if e.section == each.section and e.section not in marking]
        yield from marked or sorted(unmarked, key=lambda e: e.position)[:MOST_EXHIBITS]


def _is_about(block: AnyExhibit, report: Report, models: Sequence[str]) -> bool:
    """False if it shows only the report's other models."""
    if isinstance(block, IntervalChart) and not _intervals_of(block, report, models):
        return False
    return block.method in (None, *models)


def _intervals_of(
    chart: IntervalChart, report: Report, models: Sequence[str]
) -> tuple[Interval, ...]:
    others = set(report.provenance.methods) - set(models)
    return tuple(each for each in chart.intervals if not others & {each.label, each.series})


def _is_a_picture(block: AnyExhibit) -> bool:
    """Whether it compares something, on a scale that a reader with no statistics knows."""
    if isinstance(block, IntervalChart):
        axes, marks = [block.axis], sum(each.value is not None for each in block.intervals)
    elif isinstance(block, XYChart | PanelChart):
        series = block.series if isinstance(block, XYChart) else block.all_series()
        axes = [block.x_axis, block.y_axis]
        marks = sum(y is not None for each in series if each.style != "reference" for y in each.y)
        if isinstance(block, XYChart) and len(series) > len(PALETTE):
            return False
    else:
        return False
    return marks > 1 and not speaks_of_bits(" ".join([block.title, block.caption, *axes]))
