"""What the terminal shows. Users' text is never read as markup or as a control sequence."""

import contextlib
import io
import re
import sys
from collections.abc import Callable, Iterator

from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

from auditor.api import (
    OUTCOME_COLOURS,
    OUTCOME_LABELS,
    Comparison,
    Matching,
    Outcome,
    Report,
    Roles,
    TableBlock,
    format_count,
    format_names,
    topics,
)
from auditor.api.answers import answer_label, answers_title, listed_answers
from auditor.api.chapters import chapters, headline_of
from auditor.api.decision import decisions
from auditor.api.plain_words import names_an_option
from auditor.engine.running.runner import Progress
from auditor.tools.differences import Differences

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_MOST_LINES = 15


def literal(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub("\ufffd", text), style)


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    return Console(file=stream)


def say(text: str, style: str = "", *, stderr: bool = False) -> None:
    console(stderr=stderr).print(literal(text, style), soft_wrap=True)


def complain(message: str) -> None:
    console(stderr=True).print(literal("Error: ", "bold red") + literal(message), soft_wrap=True)


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None]]:
    errors = console(stderr=True)
    with bars.Progress(
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.description}", markup=False),
        console=errors,
        transient=True,
        disable=not errors.is_terminal,
    ) as bar:
        task = bar.add_task("Starting", total=1)

        def show(now: Progress) -> None:
            fits = f" ({now.fits:,} fits in all)" if now.fits else ""
            bar.update(task, completed=now.fraction or 0, description=now.text + fits)

        yield show


def show_report(report: Report, matching: Matching | None, details: bool = False) -> None:
    """The answers and what to do. They come last, where the reader's eye is when it ends."""
    source = report.provenance
    dropped = "".join(f"; {n:,} left out ({why})" for why, n in source.rows_dropped.items())
    say(f"Audited {source.rows_used:,} of {source.rows_read:,} rows{dropped}.", "bold")
    show_choices(source.transforms, source.roles)
    # A note that names an option is of a guess that the user may need to correct.
    notes = [note for note in (source.splits, *source.notes) if details or names_an_option(note)]
    for note in notes:
        say(note, "dim")
    show_unmatched(matching)
    if details:
        _show_sections(report)
    _show_answers(report)
    if not details:
        _show_unanswered(report)
    _show_decisions(report)
    if not details:
        hidden = format_count(len(source.notes) + 1 - len(notes), "more note")
        say(f"\n--details prints all {len(report.findings):,} findings, and {hidden}.", "dim")
    say("")


def _show_sections(report: Report) -> None:
    for section in report.sections:
        say(f"\n{section.title}", "bold")
        if section.summary:
            console().print(literal(section.summary))
        findings = _beside_outcomes()
        for topic in topics([section]):
            for finding in topic.findings[:1] if topic.is_long else topic.findings:
                findings.add_row(_label(topic.outcome), literal(finding.message))
            if topic.is_long:
                findings.add_row("", literal(topic.others))
        console().print(findings)
        for step in dict.fromkeys(f.advice for f in section.findings if f.advice):
            console().print(literal(f"- {step}"))


def _show_answers(report: Report) -> None:
    if not report.answers:
        return
    say(f"\n{answers_title(report.answers)}", "bold")
    lines = _beside_outcomes()
    for each in listed_answers(report.answers):
        text = literal(each.heading, "bold") + literal(f"\n{each.answer.message}", "not bold")
        lines.add_row(_label(each.answer.outcome, answer_label(each.answer)), text)
    console().print(lines)


def _show_unanswered(report: Report) -> None:
    """Whatever sets the exit status: each failure, and each concern that no answer mentions."""
    answered = " ".join(answer.message for answer in report.answers)
    lines = _beside_outcomes()
    for chapter in chapters(report):
        for topic in (*chapter.topics, *chapter.rivals):
            is_told = topic in chapter.topics and topic.is_mentioned_in(answered)
            if topic.outcome == "failed" or (topic.outcome == "concern" and not is_told):
                lead = topic.lead
                whose = f' ("{lead.method}")' if lead.method else ""
                text = f"{headline_of(topic, report)}{whose}. {lead.brief or lead.message}"
                lines.add_row(_label(topic.outcome), literal(f"{text} {topic.others}"))
    if lines.row_count:
        say("\nOther concerns and failures", "bold")
        console().print(lines)


def _show_decisions(report: Report) -> None:
    found = decisions(report)
    for each in found:
        whose = f'For "{each.model}": ' if len(found) > 1 else ""
        say(f"\n{whose}{each.verdict}.", f"bold {OUTCOME_COLOURS[each.outcome]}")
        console().print(literal(f"{each.reason} {each.figures}".strip()))
    limits: dict[str, str] = {}
    for step in (step for each in found for step in each.steps):
        limits[step.text] = limits.get(step.text) or step.limit
    if limits:
        say("\nWhat to do next", "bold")
    for text, limit in limits.items():
        console().print(literal(f"- {text} {limit}".strip()))


def _label(outcome: Outcome, text: str = "") -> Text:
    return literal(text or OUTCOME_LABELS[outcome], OUTCOME_COLOURS[outcome])


def _beside_outcomes() -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True, min_width=14)
    table.add_column(overflow="fold")
    return table


def show_choices(transforms: tuple[str, ...], roles: Roles) -> None:
    """Those that no section's title would reveal."""
    for label, names in (("Transforms", transforms), ("Subgroups", roles.subgroups)):
        if names:
            say(f"{label}: {', '.join(names)}")


def show_differences(differences: Differences) -> None:
    for name, lines in {
        "Data": differences.data,
        "Versions and settings": differences.setup,
        "Outcomes": differences.outcomes,
        "Numbers": differences.numbers,
        "Wording and layout": differences.wording,
    }.items():
        say(f"{name}: {'different' if lines else 'the same'}", "bold" if lines else "")
        for line in lines[:_MOST_LINES]:
            say(f"  {line}")
        if len(lines) > _MOST_LINES:
            say(f"  and {len(lines) - _MOST_LINES:,} more")


def show_comparison(comparison: Comparison) -> None:
    """Its tables, then its summary, where the reader's eye is when the command ends."""
    say(f"Before: {comparison.before}\nAfter: {comparison.after}", "bold")
    for block in (block for section in comparison.sections for block in section.blocks):
        if isinstance(block, TableBlock):
            say(f"\n{block.title}", "bold")
            table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
            for name in block.columns:
                table.add_column(literal(name), overflow="fold")
            for row in block.rows:
                table.add_row(*map(literal, row))
            console().print(table)
            if block.caption:
                say(block.caption, "dim")
    say(f"\n{comparison.summary}", "bold")


def show_unmatched(matching: Matching | None) -> None:
    """Ids are shown here because they may not go into the report."""
    if matching and matching.rows_without_file:
        say(f"Rows with no image: {format_names(matching.rows_without_file, most=20)}.")
    if matching and matching.files_without_row:
        names = (path.name for path in matching.files_without_row)
        say(f"Images with no row: {format_names(names, most=20)}.")
    if matching and matching.flagged:
        say("Flagged scans, the worst first. No report names them.", "bold")
        for scan in matching.flagged:
            say(f"  {scan.code}  {scan.path}: {scan.summary}")
        if matching.overrule_with:
            keep, leave_out = (f"--set {key}=CODE,CODE" for key in matching.overrule_with)
            say(f"To overrule that, give their codes: {keep} or {leave_out}.")
