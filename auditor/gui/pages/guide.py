"""A question's page: the few choices that it needs, beside the inputs and the data's faults."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QFrame, QSizePolicy, QWidget

from auditor.api import format_count, format_names
from auditor.gui.lookahead import Lookahead
from auditor.gui.pages import guide_fields as fields
from auditor.gui.pages.advice import FirstLook
from auditor.gui.pages.data import Assumptions
from auditor.gui.pages.outcome import OutcomeFields
from auditor.gui.session import Session
from auditor.gui.state.goals import GOALS, Goal
from auditor.gui.state.guidance import ADD_NEW_SITE
from auditor.gui.state.places import Place
from auditor.gui.state.tagging import ROLES, Tagging
from auditor.gui.widgets.banner import Banner
from auditor.gui.widgets.layout import column, header, panel, row, scrolling, style_frame
from auditor.gui.widgets.pickers import Picker
from auditor.gui.widgets.question import QuestionForm
from auditor.gui.widgets.text import Label, button
from auditor.gui.widgets.tick_grid import TickGrid

# Each row's title, and the fields of the study that it shows.
_ROWS = {
    "outcome": ("Outcome", ("target", "event", "horizon")),
    "model": ("Your model", ("predictions", "models")),
    "confounders": ("Confounders", ("confounders",)),
    "site": ("Site", ("environment",)),
    "methods": ("Methods", ("methods",)),
    "new_site": ("New site", ()),
    "threshold": ("Act from", ("threshold",)),
    "subject": ("Patient id", ("subject",)),
    "weight": ("Weights", ("weight",)),
}
_OPTIONAL = "subject", "weight"
_INPUTS = "Untick any that is an id, or is not known when the prediction is made."
_PLACES: tuple[Place, ...] = "roles", "plugins"


class GuidePage(QWidget):
    """It edits the open study, so the full table always shows what was chosen here."""

    def __init__(
        self,
        session: Session,
        lookahead: Lookahead,
        show_column: Callable[[str], None],
        run: Callable[[], None],
    ) -> None:
        super().__init__()
        self._session, self._lookahead = session, lookahead
        self._unfolded: object = None
        self.goal = Picker("Your question", lambda goal: session.pursue(goal) if goal else None)
        self.goal.setMinimumContentsLength(26)
        self._title, self._credit = Label(look="title"), Label(look="needs")
        self.question = QuestionForm(session)
        self.banner = Banner(self.question)

        self.outcome = OutcomeFields(session, "Outcome", wide=True)
        self.fields: dict[str, fields.GuideField] = {
            "model": fields.ModelField(session),
            "confounders": fields.ConfoundersField(session),
            "site": fields.SiteField(session),
            "methods": fields.MethodsField(session),
            "new_site": fields.NewSiteField(session, lookahead),
            "threshold": fields.ThresholdField(session),
            "subject": fields.ColumnField(
                session, "subject", "None: one row for each patient", ROLES["subject",]
            ),
            "weight": fields.ColumnField(
                session, "weight", "None: all rows count the same", ROLES["weight",]
            ),
        }
        editors = {"outcome": self.outcome, **self.fields}
        self._rows = {name: _Row(title, editors[name]) for name, (title, _) in _ROWS.items()}
        self._more = button(
            "Several rows for a patient, or sampling weights?", self._unfold, "link"
        )
        self._elsewhere = Label(look="muted")
        rows = column(*self._rows.values(), self._more, self._elsewhere, None, spacing=14)
        self._form = panel(rows, "card", (16, 14))
        self.inputs = InputsCard(session)
        self.faults = FirstLook(session, lookahead, show_column, narrow=True)
        side = column(self.inputs, self.faults, None, spacing=10)
        side.setStretchFactor(self.faults, 100)
        self.faults.setMinimumHeight(130)
        self._side = panel(side)
        notices = self.banner, Assumptions(session)
        both = row(scrolling(panel(column(*notices, self._form, grow=self._form))), self._side)
        both.setStretch(0, 4)
        both.setStretch(1, 3)
        head = row(self._title, self.goal, grow=self._title)
        body = column(head, self._credit, both, spacing=8, grow=both)

        self.status = Label()
        self.run = button("Run audit", run, "primary")
        table = button("Full role table", lambda: session.attention.emit("roles"))
        foot = panel(row(self.status, table, self.run, grow=self.status), "foot", (20, 8))
        main = panel(body, margins=(20, 10))
        self.setLayout(column(main, foot, spacing=0, grow=main))
        session.changed.connect(self._refresh)
        lookahead.changed.connect(self._show_status)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        document = self._session.document
        goal, tagging = GOALS[document.goal] if document.goal else None, document.tagging
        self._title.setText(goal.title if goal else "What do you want to find out?")
        first = "Another question…" if goal else "Choose a question"
        others = [(each.title, name) for name, each in GOALS.items() if each is not goal]
        self.goal.offer([(first, None), *others], None)
        self._credit.say(document.study.credit)
        self._warn()
        for part in (self._form, self._side):
            part.setVisible(bool(goal and tagging))
        if goal and tagging:
            self._show_form(goal, tagging)
            self.inputs.refresh(tagging)
        self._show_status()

    def _show_form(self, goal: Goal, tagging: Tagging) -> None:
        """A choice that the question does not ask for is shown all the same once it is made."""
        document = self._session.document
        values = vars(document.study) | vars(tagging.roles)
        wanted: set[str] = {*goal.fields, *(_OPTIONAL if self._unfolded is document else ())}
        if tagging.task not in ("binary", "survival"):
            wanted.discard("threshold")
        for name, (_, keys) in _ROWS.items():
            shown = name in wanted or any(values[key] for key in keys)
            self._rows[name].setVisible(shown)
            self._rows[name].suggested.setVisible(any(map(document.is_suggested, keys)))
            if shown and name in self.fields:
                self.fields[name].refresh(tagging)
        self._more.setVisible(any(self._rows[name].isHidden() for name in _OPTIONAL))
        self._elsewhere.say(_chosen_elsewhere(tagging))

    def _warn(self) -> None:
        session, document = self._session, self._session.document
        place = next((each for each in _PLACES if each in document.problems), None)
        problem = document.problems[place] if place else None
        option = document.option(place) if place else None
        if not problem and document.tagging and not document.needed:
            place, problem = document.obstacle or (None, None)
        remedy = None
        if place == "plugins" and not option:
            remedy = "Use the recommended methods", self._use_recommended
        self.banner.say(None if place == "data" or session.is_reading else problem, action=remedy)
        self.question.ask(option)

    def _show_status(self) -> None:
        session, document = self._session, self._session.document
        if not self.isVisible():
            return
        ready = bool(document.goal and document.tagging and not session.is_reading)
        needed = document.needed if ready else None
        if document.goal and "new_site" in GOALS[document.goal].required and not needed:
            # Blank outcomes may be scattered, which only counting them by site shows.
            profiles = self._lookahead.profiles
            needed = ADD_NEW_SITE if profiles and not profiles.unlabelled else None
        self.run.setEnabled(ready and not needed and not session.is_auditing)
        if session.is_auditing or session.is_reading:
            text = "An audit is running." if session.is_auditing else "Reading the data…"
        elif not ready:
            text = "" if document.goal else "Choose a question, at the top right."
        elif needed:
            text = f"Next: {needed[0].lower()}{needed[1:]}"
        elif not self._lookahead.applies("faults"):
            text = "Ready to run."
        elif (answer := self._lookahead.answer("faults")) is None:
            text = "Looking for leaks, ids and other faults in the data…"
        elif answer.problem or any(
            finding.outcome == "concern" for section in answer.value for finding in section.findings
        ):
            text = "The first look found faults in the data. Read them before you run."
        else:
            text = "Ready to run."
        self.status.setText(text)

    def _unfold(self) -> None:
        self._unfolded = self._session.document
        self._refresh()

    def _use_recommended(self) -> None:
        self._session.edit(self._session.document.choices.recommended())


class _Row(QWidget):
    def __init__(self, title: str, editor: QWidget) -> None:
        super().__init__()
        self.suggested = Label("Suggested: please check", "needs")
        names = panel(column(Label(title, "heading"), self.suggested, None, spacing=2))
        names.setContentsMargins(0, 6, 0, 0)
        names.setFixedWidth(self.fontMetrics().horizontalAdvance("Confounders") + 26)
        line = row(names, editor, spacing=10, grow=editor)
        line.setAlignment(editor, Qt.AlignmentFlag.AlignTop)
        self.setLayout(line)


class InputsCard(QFrame):
    """Every column that has no other role, ticked if it is an input."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.grid = TickGrid("Inputs", self._toggle, most_rows=9)
        self.grid.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Maximum)
        self._tally, self._hint = Label(look="muted"), Label(look="muted")
        self._scans = button("", self._to_scans, "link")
        layout = column(
            header("Inputs", self._tally, self._scans), self.grid, self._hint, spacing=5
        )
        style_frame(self, layout, "card", (14, 10))

    def refresh(self, tagging: Tagging) -> None:
        inputs = tagging.members["covariate"]
        others = {tagging.preview.file_column}.union(*tagging.members.values()) - inputs
        listed = {name: each for name, each in tagging.columns.items() if name not in others}
        values = {name: f"Such as {', '.join(each.examples)}" for name, each in listed.items()}
        self.grid.show_names(list(listed), inputs, values)
        self.grid.setVisible(bool(listed))
        used = format_count(len(inputs), "column")
        rows = format_count(tagging.preview.rows, "row")
        self._tally.setText(
            f"The scans and {used}, {rows}" if tagging.images else f"{used}, {rows}"
        )
        self._scans.setText("See the scans" if tagging.images else "Add scans…")
        trained = self._session.study.methods or not tagging.roles.predictions
        use = "" if trained else "They describe the patients, to explain where your model fails. "
        self._hint.setText(use + _INPUTS)

    def _toggle(self, name: str, on: bool) -> None:
        if tagging := self._session.document.tagging:
            stays = ("confounder",) if name in tagging.members["confounder"] else ()
            role = (*stays, "covariate") if on else stays
            self._session.retag(Tagging.with_role, [name], role)

    def _to_scans(self) -> None:
        self._session.document.cohort = True
        self._session.changed.emit()
        self._session.attention.emit("data")


def _chosen_elsewhere(tagging: Tagging) -> str | None:
    """Whatever else decides what is audited, and has no field on this page."""
    roles = tagging.roles
    lists = {
        "Only rows where": roles.where,
        "Rows are ordered by": [roles.time] if roles.time else [],
        "The site is crossed with": tagging.environments[1:],
        "Groups are compared by": roles.subgroups,
        "A site must meet": roles.require,
    }
    return " ".join(f"{text} {format_names(each, 3)}." for text, each in lists.items() if each)
