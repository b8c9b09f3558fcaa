"""The readable views of a report: its findings, each section, and its provenance.

Each view is an iterator of widgets, so that the page can add them a few at a time.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QPlainTextEdit, QWidget

from auditor.api import (
    OUTCOME_LABELS,
    Block,
    Finding,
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
from auditor.api.plain_words import PlainWords, with_titles
from auditor.api.provenance_tables import measures_table
from auditor.api.topics import distinct_topics
from auditor.gui.blocks.chart import Chart
from auditor.gui.blocks.links import LinkLabel
from auditor.gui.blocks.render import render_block
from auditor.gui.blocks.table import CellsView
from auditor.gui.state.answers import Offers, offers_in_short, offers_of
from auditor.gui.state.groups import Group, groups_of, labelled_groups, labels
from auditor.gui.state.notes import Note, Position
from auditor.gui.widgets.folded import Folded
from auditor.gui.widgets.layout import card, column, panel, row
from auditor.gui.widgets.marks import outcome_mark
from auditor.gui.widgets.reflowing import Flow
from auditor.gui.widgets.text import Label, button, elided, no_mnemonic

_OPEN: tuple[Outcome, ...] = ("concern", "failed")
_LOOSE = "A note is exported only with a finding."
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
    open_section: Callable[[int], None]
    columns: Collection[str]
    """Those that `show_column` can show."""
    show_column: Callable[[str], None]
    groups: Mapping[str, Group]
    show_group: Callable[[Group], None]
    annotate: Callable[[Position, str], None] | None
    in_window_terms: Callable[[str], str]
    words: PlainWords
    buttons: Callable[..., QWidget] | None
    """Makes those for `Offers`, where there is a study to change."""
    alone: Group | None
    """The group whose own page this is."""

    @cached_property
    def topics(self) -> list[Topic]:
        return topics(self.sections)

    def reword(self, text: str) -> str:
        """With the window's controls for options, and titles for plugins' ids."""
        return self.words.titled(self.in_window_terms(text))

    def findings(self) -> Iterator[QWidget]:
        yield Label("Findings of every check" if self.provenance else "Findings so far", "title")
        found = distinct_topics(self.sections)
        if not found:
            yield Label("None." if self.provenance else "Sections appear as they finish.", "muted")
        yield from self.listing(found)

    def listing(self, found: list[Topic], in_full: bool = False) -> Iterator[QWidget]:
        """A fold for each outcome. The first is open, as is any with a note."""
        unfolded = (*_OPEN, "inconclusive") if in_full else _OPEN
        for outcome, alike in groupby(found, key=lambda topic: topic.outcome):
            own = list(alike)
            size = sum(len(topic.findings) for topic in own) if in_full else len(own)
            cards = [partial(self._in_full if in_full else self.overview, topic) for topic in own]
            meaning = "" if in_full else _MEANINGS[outcome]
            folded = Folded(f"{OUTCOME_LABELS[outcome]} ({size:,})", cards, meaning)
            yield folded
            noted = any(finding.note for topic in own for finding in topic.findings)
            if noted or outcome in unfolded or outcome == found[0].outcome:
                folded.toggle()

    def noted(self) -> Iterator[QWidget]:
        """The findings that have a note."""
        pairs = [(topic, each) for topic in self.topics for each in topic.findings if each.note]
        if pairs:
            yield Label("Your notes", "title")
        yield from (self._card(topic, finding) for topic, finding in pairs)

    def section(self, at: int) -> Iterator[QWidget]:
        section = self.sections[at]
        yield Label(section.title, "title")
        if section.summary:
            yield Label(self.reword(section.summary))
        yield from map(self.block, section.blocks[:1])
        yield from self.listing([each for each in self.topics if each.section == at], in_full=True)
        yield from map(self.block, section.blocks[1:])
        if section.measures:
            table = [lambda: self.block(measures_table(section.measures))]
            yield Folded(f"All measures ({len(section.measures):,})", table)

    def record(self) -> Iterator[QWidget]:
        yield Label("Provenance", "title")
        if provenance := self.provenance:
            assumed = self.reword("\n".join(provenance.notes))
            for title, text in {"Splits": provenance.splits, "What was assumed": assumed}.items():
                if text:
                    yield render_block(TextBlock(title=title, text=text))
            # These keep the ids, by which a study names its plugins.
            yield from (self.block(each, titled=False) for each in provenance_tables(provenance))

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

    def offered(self, offers: Offers) -> QWidget:
        """Their buttons, in lines that wrap."""
        make, own = self.buttons, offers.items()
        buttons = (
            (make({self.words.titled(text): each}, look="") for text, each in own) if make else ()
        )
        return panel(Flow(*buttons, gap=8))

    def section_link(self, at: int) -> QWidget:
        return _link("{} →", self.sections[at].title, partial(self.open_section, at))

    def overview(self, topic: Topic) -> QWidget:
        """The lead stands for the others, except for any that has a note."""
        noted = (self._card(topic, finding) for finding in topic.findings[1:] if finding.note)
        return panel(column(self._card(topic, topic.lead, overview=True), *noted, spacing=6))

    def _in_full(self, topic: Topic) -> QWidget:
        cards = [partial(self._card, topic, finding) for finding in topic.findings]
        if topic.is_long:
            return panel(column(cards[0](), Folded("The others", cards[1:], topic.others)))
        return panel(column(*(make() for make in cards), spacing=6))

    def block(self, block: Block, titled: bool = True) -> QWidget:
        """Its sites and subgroups are links, or else its columns if it names more of those."""
        if titled and not isinstance(block, TextBlock):
            block = with_titles(block, self.words)
        made = render_block(block, self.reword)
        groups = labelled_groups(block, self.groups)
        columns = {name for name in labels(block) if name in self.columns}
        parts: list[CellsView | Chart] = [*made.findChildren(CellsView), *made.findChildren(Chart)]
        for part in (*parts, *made.findChildren(LinkLabel)):
            if len(groups) >= len(columns):
                part.link(groups, lambda label: self.show_group(groups[label]))
            else:
                part.link(columns, self.show_column)
        for part in parts:
            part.mark(next((label for label, each in groups.items() if each == self.alone), None))
        return made

    def _card(self, topic: Topic, finding: Finding, overview: bool = False) -> QWidget:
        at = topic.section
        section, text, links = self.sections[at], column(spacing=3), Flow()
        if overview and topic.headline:
            text.addWidget(Label(topic.headline, "heading"))
        text.addWidget(Label(self.reword(finding.message)))
        if overview and topic.others:
            text.addWidget(Label(self.reword(topic.others)))
        if overview and topic.also_seen_as:
            text.addWidget(Label(topic.also_seen_as, "muted"))
        if finding.advice and (finding is topic.lead or finding.advice != topic.lead.advice):
            text.addWidget(Label(f"What to do: {self.reword(finding.advice)}", "muted"))
        offers = offers_in_short(topic.findings) if overview else offers_of(finding)
        if self.buttons and offers:
            text.addWidget(self.offered(offers))
        if overview:
            links.addWidget(self.section_link(at))
        for name in dict.fromkeys(filter(None, (finding.feature, finding.confounder))):
            if name in self.columns:
                links.addWidget(_link('Show "{}"', name, partial(self.show_column, name)))
        for group in (each for each in groups_of(finding) if each.name in self.groups):
            if group == self.alone:
                continue
            links.addWidget(_link('Show "{}"', group.name, partial(self.show_group, group)))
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
        line = beside_mark(finding.outcome, text)
        made = card(line) if finding.outcome in _OPEN else panel(line, "quiet", (14, 8))
        made.setAccessibleName(f"{OUTCOME_LABELS[finding.outcome]}: {section.title}")
        return made


def pinned(widget: QWidget) -> QWidget:
    """Marked to stay above the page as that scrolls."""
    widget.setProperty("pinned", True)
    return widget


def beside_mark(outcome: Outcome, text: QBoxLayout, label: str = "") -> QBoxLayout:
    """`label` is the word for the outcome, if it is not the usual one."""
    mark = outcome_mark(outcome)
    if label:
        mark.setToolTip(label)
        mark.setAccessibleName(label)
    line = row(mark, text, spacing=12, grow=text)
    line.setAlignment(mark, Qt.AlignmentFlag.AlignTop)
    return line


def _link(wording: str, name: str, follow: Callable[[], object]) -> QWidget:
    made = button("", follow, "link")
    made.setText(no_mnemonic(wording.format(elided(made, name, 220))))
    return made


def _note_editor(note: str | None, changed: Callable[[str], None]) -> QPlainTextEdit:
    editor = QPlainTextEdit(note or "")
    editor.setPlaceholderText("Your note. It goes into the exported report.")
    editor.setAccessibleName("Your note")
    editor.setTabChangesFocus(True)
    editor.setFixedHeight(3 * editor.fontMetrics().height() + 14)
    editor.textChanged.connect(lambda: changed(editor.toPlainText()))
    return editor
