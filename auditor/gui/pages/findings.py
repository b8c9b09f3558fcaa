"""The readable views of a report: its findings, each section, and its provenance.

Each view is an iterator of widgets, so that the page can add them a few at a time.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QPlainTextEdit, QWidget

from auditor.api import (
    OUTCOME_LABELS,
    Action,
    Answer,
    Block,
    Finding,
    Option,
    Outcome,
    Provenance,
    Report,
    Section,
    TextBlock,
    Topic,
    format_count,
    provenance_tables,
    topics,
)
from auditor.api.answers import ListedAnswer, answer_label, answers_title, listed_answers
from auditor.api.provenance_tables import measures_table
from auditor.api.report import USUAL_GRAVITY
from auditor.api.topics import distinct_topics
from auditor.engine.study import NO_REMEDY
from auditor.gui.blocks.chart import Chart
from auditor.gui.blocks.render import render_block
from auditor.gui.blocks.table import CellsView
from auditor.gui.state.answers import Offers, offers_in_short, offers_of
from auditor.gui.state.notes import Note, Position
from auditor.gui.widgets.folded import Folded
from auditor.gui.widgets.layout import card, column, panel, row
from auditor.gui.widgets.marks import outcome_mark
from auditor.gui.widgets.text import Label, button, elided

_OPEN: tuple[Outcome, ...] = ("concern", "failed")
_MOST_LINKS = 3
_LOOSE = "A note is exported only with a finding."
_WAS_IT_TRAINED = (
    "Was your model trained on these rows? Until you say, good scores may be mere memory, and give "
    "no all-clear."
)
_MEANINGS: dict[Outcome, str] = {
    "concern": "Deal with these before you rely on a model.",
    "failed": "These could not be computed, so they show nothing either way.",
    "inconclusive": "The data can neither show nor rule out these.",
    "clear": "These were looked for, and raise no concern.",
    "not_applicable": "This study gives these nothing to test.",
}


@dataclass(frozen=True)
class ReportViews:
    sections: Sequence[Section]
    provenance: Provenance | None
    """None while the audit is still running."""
    answers: Sequence[Answer]
    open_section: Callable[[int], None]
    columns: Collection[str]
    """Those that `show_column` can show."""
    show_column: Callable[[str], None]
    annotate: Callable[[Position, str], None] | None
    reword: Callable[[str], str]
    buttons: Callable[..., QWidget] | None = None
    """Makes those for `Offers`, where there is a study to change."""
    next_steps: Mapping[str, Callable[[], object]] = field(default_factory=dict)
    """Links for the head of the findings, by their text."""

    def findings(self) -> Iterator[QWidget]:
        title = "Findings" if self.provenance else "Findings so far"
        yield Label(answers_title(self.answers) if self.answers else title, "title")
        if self.provenance:
            yield Label(_scope(self.provenance), "muted")
        if self.next_steps:
            links = (button(text, do, "link") for text, do in self.next_steps.items())
            yield panel(row(*links, None, spacing=18))
        if self.provenance and (text := _unused_remedy(self.provenance)):
            yield panel(row(Label(text)), "warning", (12, 9))
        if self.buttons and self.provenance and (offers := _training_offers(self.provenance)):
            question = Label(_WAS_IT_TRAINED), self.buttons(offers, look="")
            yield panel(column(*question), "note", (12, 9))
        if self.answers:
            yield from map(self._answer, listed_answers(self.answers))
            yield Label(title, "title")
        found = distinct_topics(self.sections)
        if not found:
            yield Label("None." if self.provenance else "Sections appear as they finish.", "muted")
        yield from _by_outcome(found, _OPEN, self._overview, overview=True)

    def section(self, at: int) -> Iterator[QWidget]:
        section = self.sections[at]
        yield Label(section.title, "title")
        if section.summary:
            yield Label(self.reword(section.summary))
        yield from map(self._block, section.blocks[:1])
        own = [topic for topic in topics(self.sections) if topic.section == at]
        yield from _by_outcome(own, (*_OPEN, "inconclusive"), self._in_full, overview=False)
        yield from map(self._block, section.blocks[1:])
        if section.measures:
            table = [lambda: self._block(measures_table(section.measures))]
            yield Folded(f"All measures ({len(section.measures):,})", table)

    def record(self) -> Iterator[QWidget]:
        yield Label("Provenance", "title")
        if provenance := self.provenance:
            assumed = self.reword("\n".join(provenance.notes))
            for title, text in {"Splits": provenance.splits, "What was assumed": assumed}.items():
                if text:
                    yield render_block(TextBlock(title=title, text=text))
            yield from map(render_block, provenance_tables(provenance))

    def loose_notes(
        self, notes: Sequence[Note], report: Report, settle: Callable[[Note, Position | None], None]
    ) -> QWidget:
        """Notes from earlier audits that did not follow their findings into `report`."""
        title = f"{format_count(len(notes), 'earlier note')} on no finding of this audit"
        lines = column(Label(title, "heading"), Label(_LOOSE), spacing=6)
        for note in notes:
            was = note.finding
            links = row(spacing=18)
            now = "This audit has no such finding."
            if position := note.successor(report):
                finding = report.sections[position[0]].findings[position[1]]
                now = f"Now ({OUTCOME_LABELS[finding.outcome]}): {finding.message}"
                links.addWidget(
                    button("Keep it on this finding", partial(settle, note, position), "link")
                )
            links.addWidget(button("Drop the note", partial(settle, note, None), "link"))
            links.addStretch(1)
            then = f"Written on {note.title} ({OUTCOME_LABELS[was.outcome]}): {was.message}"
            about = Label(self.reword(f"{then}\n{now}"), "muted")
            lines.addWidget(card(Label(note.text), about, links, spacing=3))
        return panel(lines, "warning", (12, 9))

    def _answer(self, listed: ListedAnswer) -> QWidget:
        answer = listed.answer
        label, mark = answer_label(answer), outcome_mark(answer.outcome)
        mark.setToolTip(label)
        heading = Label(f"{listed.heading} · {label}", "heading")
        text = column(heading, Label(self.reword(answer.message)), spacing=3)
        if self.buttons and (offers := self._offers_for(answer)):
            text.addWidget(self.buttons(offers, look=""))
        positions = {each.check: at for at, each in enumerate(self.sections) if each.is_check}
        if grounds := [positions[check] for check in answer.evidence if check in positions]:
            links = (self._section_link(at, mark, 180) for at in grounds[:_MOST_LINKS])
            text.addLayout(row(*links, None, spacing=18))
        return _marked(mark, text, answer.outcome, f"{label}: {listed.heading}")

    def _offers_for(self, answer: Answer) -> Offers:
        """Those of the gravest findings that it rests on, and of the remedy that it names."""
        offers: Offers = {}
        for topic in topics(self.sections):
            own = [
                each
                for each in topic.findings
                if each.question == answer.question and each.method in (None, answer.method)
            ]
            # A difference that may do no harm is no reason to change the study unread.
            is_grave = topic.outcome == "concern" and topic.gravity <= USUAL_GRAVITY
            if own and own[0].actions and (is_grave or own[0].remedy):
                offers |= offers_in_short(own)
        return dict(list(offers.items())[:_MOST_LINKS])

    def _section_link(self, at: int, beside: QWidget, width: int) -> QWidget:
        title = f"{elided(beside, self.sections[at].title, width)} →"
        return button(title, partial(self.open_section, at), "link")

    def _overview(self, topic: Topic) -> QWidget:
        """The lead stands for the others, except for any that has a note."""
        noted = (self._card(topic, finding) for finding in topic.findings[1:] if finding.note)
        return panel(column(self._card(topic, topic.lead, overview=True), *noted, spacing=6))

    def _in_full(self, topic: Topic) -> QWidget:
        cards = [partial(self._card, topic, finding) for finding in topic.findings]
        if topic.is_long:
            return panel(column(cards[0](), Folded("The others", cards[1:], topic.others)))
        return panel(column(*(make() for make in cards), spacing=6))

    def _block(self, block: Block) -> QWidget:
        made = render_block(block)
        parts: list[CellsView | Chart] = [*made.findChildren(CellsView), *made.findChildren(Chart)]
        for part in parts:
            part.link(self.columns, self.show_column)
        return made

    def _card(self, topic: Topic, finding: Finding, overview: bool = False) -> QWidget:
        at = topic.section
        section, mark = self.sections[at], outcome_mark(finding.outcome)
        text, links = column(spacing=3), row(spacing=18)
        if overview and topic.headline:
            text.addWidget(Label(topic.headline, "heading"))
        text.addWidget(Label(self.reword(finding.message)))
        if overview and topic.others:
            text.addWidget(Label(topic.others))
        if overview and topic.also_seen_as:
            text.addWidget(Label(topic.also_seen_as, "muted"))
        if finding.advice and (finding is topic.lead or finding.advice != topic.lead.advice):
            text.addWidget(Label(f"What to do: {self.reword(finding.advice)}", "muted"))
        offers = offers_in_short(topic.findings) if overview else offers_of(finding)
        if self.buttons and offers:
            text.addWidget(self.buttons(offers, look=""))
        if overview:
            links.addWidget(self._section_link(at, mark, 240))
        for name in dict.fromkeys(filter(None, (finding.feature, finding.confounder))):
            if name in self.columns:
                title = f'Show "{elided(mark, name, 150)}"'
                links.addWidget(button(title, partial(self.show_column, name), "link"))
        text.addLayout(links)
        if annotate := self.annotate:
            position = next(n for n, each in enumerate(section.findings) if each is finding)

            def write() -> QWidget:
                add.hide()
                editor = _note_editor(finding.note, partial(annotate, (at, position)))
                text.addWidget(editor)
                return editor

            add = button("Add a note", lambda: write().setFocus(), "link")
            links.addWidget(add)
            if finding.note:
                write()
        links.addStretch(1)
        name = f"{OUTCOME_LABELS[finding.outcome]}: {section.title}"
        return _marked(mark, text, finding.outcome, name)


def _unused_remedy(provenance: Provenance) -> str | None:
    if provenance.remedy in (None, NO_REMEDY) or provenance.mended:
        return None
    return f'No model was audited after the remedy "{provenance.remedy}": see Provenance.'


def _training_offers(provenance: Provenance) -> Offers:
    """For a model of the user's own, where the study does not say what it was trained on."""
    roles = provenance.roles
    if roles.trained_on or not provenance.supplied:
        return {}
    labels = {"none": "It never saw these rows", "all": "It was trained on them"}
    if roles.holdout:
        labels["training"] = "It saw all but those held out"
    return {
        label: (Action(label=label, option=Option("trained_on", (value,))),)
        for value, label in labels.items()
    }


def _marked(mark: QWidget, text: QBoxLayout, outcome: Outcome, name: str) -> QWidget:
    """Text beside its outcome's mark, on a card if it needs attention."""
    line = row(mark, text, spacing=12, grow=text)
    line.setAlignment(mark, Qt.AlignmentFlag.AlignTop)
    made = card(line) if outcome in _OPEN else panel(line, "quiet", (14, 8))
    made.setAccessibleName(name)
    return made


def _by_outcome(
    found: list[Topic],
    unfolded: Collection[Outcome],
    draw: Callable[[Topic], QWidget],
    overview: bool,
) -> Iterator[QWidget]:
    """A fold for each outcome. The first is open, whatever its outcome, as is any with a note."""
    for outcome, group in groupby(found, key=lambda topic: topic.outcome):
        own = list(group)
        size = len(own) if overview else sum(len(topic.findings) for topic in own)
        cards = [partial(draw, topic) for topic in own]
        meaning = _MEANINGS[outcome] if overview else ""
        folded = Folded(f"{OUTCOME_LABELS[outcome]} ({size:,})", cards, meaning)
        yield folded
        noted = any(finding.note for topic in own for finding in topic.findings)
        if noted or outcome in unfolded or outcome == found[0].outcome:
            folded.toggle()


def _note_editor(note: str | None, changed: Callable[[str], None]) -> QPlainTextEdit:
    editor = QPlainTextEdit(note or "")
    editor.setPlaceholderText("Your note. It goes into the exported report.")
    editor.setAccessibleName("Your note")
    editor.setTabChangesFocus(True)
    editor.setFixedHeight(3 * editor.fontMetrics().height() + 14)
    editor.textChanged.connect(lambda: changed(editor.toPlainText()))
    return editor


def _scope(provenance: Provenance) -> str:
    scope = f'Target "{provenance.roles.target}", {format_count(provenance.rows_used, "row")}'
    if dropped := sum(provenance.rows_dropped.values()):
        scope += f" ({dropped:,} more were dropped)"
    if provenance.environments:
        scope += f" in {format_count(len(provenance.environments), 'environment')}"
    return f"{scope}. {provenance.splits}"
