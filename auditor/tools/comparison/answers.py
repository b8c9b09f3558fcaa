"""Which answers changed between two reports, and which concerns came and went."""

from auditor.api import (
    OUTCOME_LABELS,
    Answer,
    Block,
    Finding,
    Question,
    Report,
    Section,
    TableBlock,
    format_count,
    format_names,
)
from auditor.api.answers import QUESTIONS, answer_label
from auditor.api.formats import format_label
from auditor.api.report import USUAL_GRAVITY, Concern
from auditor.tools.comparison.models import Pair

_NO_TEST = (
    "A change of answer is no test of a difference: a result near a limit can fall on either side "
    "of it. Inconclusive is no all-clear."
)
_ABSENT = "No finding"
# What would help is advice, and no verdict on the model.
_VERDICTS = [question for question in QUESTIONS if question != "remedy"]


def answers_section(old: Report, new: Report, pairs: list[Pair]) -> Section:
    main = [pair for pair in pairs if pair.is_main]
    blocks: list[Block] = []
    for pair in main:
        blocks += _answer_tables(_answers(old, pair.old), _answers(new, pair.new), pair)
        blocks += _concern_table(old, new, pair)
    return Section(
        check="answers", title="Answers", summary=_summary(old, new, main), blocks=tuple(blocks)
    )


def _answers(report: Report, model: str | None) -> dict[Question, Answer]:
    return {each.question: each for each in report.answers if each.method in (None, model)}


def _shared(before: dict[Question, Answer], after: dict[Question, Answer]) -> list[Question]:
    return [each for each in _VERDICTS if each in before and each in after]


def _changed(before: dict[Question, Answer], after: dict[Question, Answer]) -> list[Question]:
    return [q for q in _shared(before, after) if before[q].outcome != after[q].outcome]


def _summary(old: Report, new: Report, pairs: list[Pair]) -> str:
    sentences = []
    for pair in pairs:
        before, after = _answers(old, pair.old), _answers(new, pair.new)
        whose = f" for {pair.label}" if pair.old or pair.new else ""
        if not (before and after):
            counts = [len(_concerns(*side)) for side in ((old, pair.old), (new, pair.new))]
            sentences.append(
                f"Not both reports have answers{whose}, so their concerns are compared: "
                f"{counts[0]} before, and {counts[1]} after."
            )
        elif changed := _changed(before, after):
            moves = (
                f"“{QUESTIONS[each]}” from {answer_label(before[each])} to "
                f"{answer_label(after[each])}"
                for each in changed
            )
            count = format_count(len(changed), "answer")
            sentences.append(f"{count} changed{whose}: {'; '.join(moves)}.")
        else:
            sentences.append(f"No answer changed{whose}.")
        still = [
            f"“{QUESTIONS[each]}”"
            for each in _shared(before, after)
            if before[each].outcome == after[each].outcome == "concern"
        ]
        if still:
            sentences.append(f"Still a concern: {' and '.join(still)}")
    return " ".join(sentences)


def _answer_tables(
    before: dict[Question, Answer], after: dict[Question, Answer], pair: Pair
) -> list[Block]:
    if not (before or after):
        return []
    changed = _changed(before, after)

    def label(answer: Answer | None) -> str:
        return answer_label(answer) if answer else "No answer"

    rows = tuple(
        (QUESTIONS[q], label(before.get(q)), label(after.get(q)), "Changed" if q in changed else "")
        for q in _VERDICTS
    )
    columns = ("Question", "Before", "After", "Change")
    tables: list[Block] = [
        TableBlock(title=f"Answers for {pair.label}", caption=_NO_TEST, columns=columns, rows=rows)
    ]
    told = [q for q in _shared(before, after) if q in changed or after[q].outcome == "concern"]
    if told:
        words = tuple(
            (QUESTIONS[q], *(f"{label(a)}. {a.message}" for a in (before[q], after[q])))
            for q in told
        )
        title = "The answers that changed, or are still a concern"
        tables.append(TableBlock(title=title, columns=columns[:3], rows=words))
    return tables


def _findings(report: Report, model: str | None) -> list[Finding]:
    return [each for each in report.findings if each.method in (None, model)]


def _concerns(report: Report, model: str | None) -> list[str]:
    """Their codes."""
    return list(dict.fromkeys(f.code for f in _findings(report, model) if f.outcome == "concern"))


def _concern_table(old: Report, new: Report, pair: Pair) -> list[Block]:
    declared: dict[str, Concern] = {
        each.code: each for report in (old, new) for s in report.sections for each in s.concerns
    }
    codes = dict.fromkeys([*_concerns(old, pair.old), *_concerns(new, pair.new)])
    sides = _findings(old, pair.old), _findings(new, pair.new)
    rows = tuple(
        (
            declared[code].headline if code in declared else format_label(code.replace("-", " ")),
            *(_state([each for each in findings if each.code == code]) for findings in sides),
        )
        for code in sorted(
            codes, key=lambda c: declared[c].gravity if c in declared else USUAL_GRAVITY
        )
    )
    caption = (
        f'All that either audit raised of the model or the data, gravest first. "{_ABSENT}" is no '
        "all-clear: the check may not have run, or may speak only where it sees a fault."
    )
    table = TableBlock(
        title=f"Concerns for {pair.label}",
        caption=caption,
        columns=("Concern", "Before", "After"),
        rows=rows,
    )
    return [table] if rows else []


def _state(findings: list[Finding]) -> str:
    """The gravest outcome among findings of one code, and what a concern is about."""
    outcome = next((o for o in OUTCOME_LABELS if any(f.outcome == o for f in findings)), None)
    if outcome is None:
        return _ABSENT
    raised = (each for each in findings if each.outcome == "concern")
    about = (f.feature or f.confounder or f.subgroup or f.environment for f in raised)
    names = format_names(dict.fromkeys(filter(None, about)), most=3)
    return OUTCOME_LABELS[outcome] + (f": {names}" if names else "")
