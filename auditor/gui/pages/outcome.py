"""The target, with its task and positive levels, or with its event and horizon."""

from functools import partial
from typing import get_args

from PySide6.QtWidgets import QWidget

from auditor.api import TaskName
from auditor.engine.audit.preview import ColumnSummary
from auditor.gui.session import Session
from auditor.gui.state.fields import typed_number
from auditor.gui.state.suggestions import follow_up_guess, with_follow_up
from auditor.gui.state.tagging import ROLES, Tagging
from auditor.gui.widgets.layout import column, panel, row
from auditor.gui.widgets.pickers import OpenPicker, Picker
from auditor.gui.widgets.text import Label, button, elided, tooltip
from auditor.gui.widgets.tick_grid import LevelList

_TASKS: dict[TaskName | None, str] = {
    "binary": "Yes or no",
    "multiclass": "One of several classes",
    "ordinal": "A grade",
    "count": "A count",
    "continuous": "A number",
    "survival": "A time to an event",
    None: "Unknown",
}
_HORIZON_HELP = "Models predict whether the event comes by this time, in the target's own units."


class OutcomeFields(QWidget):
    """`wide` sets the lists in pairs."""

    def __init__(self, session: Session, name: str, *, wide: bool = False) -> None:
        super().__init__()
        self._session = session
        self.target = Picker(name, partial(session.retag, Tagging.with_column, "target"))
        self.task = Picker("Task", self._pick_task)
        self.event_column = Picker("Event", partial(session.retag, Tagging.with_column, "event"))
        self.event_column.setToolTip(tooltip(ROLES["event",]))
        self.horizon = OpenPicker("Horizon", "Choose or type", self._choose_horizon)
        self.horizon.setToolTip(tooltip(_HORIZON_HELP))
        self.positive = LevelList("Positive levels", lambda on: session.update_roles(positive=on))
        self._hint, self._refusal, self._guess = Label(look="muted"), Label(look="problem"), Label()
        self._all_but_first = button("", self._tick_all_but_first, "link")
        accept = button("Use as a time to an event", partial(session.retag, with_follow_up), "link")
        self._offer = panel(column(self._guess, accept, spacing=2), "note", (10, 6))
        pair = row if wide else column
        by = row(Label("by time", wrap=False), self.horizon, grow=self.horizon)
        pairs = pair(self.target, self.task), pair(self.event_column, by)
        for each in pairs:
            each.setStretch(0, 1)
            each.setStretch(1, 1)
        self._timed = panel(column(pairs[1], self._refusal))
        below = self.positive, self._all_but_first, self._hint, self._offer
        self.setLayout(column(pairs[0], self._timed, *below, spacing=5))
        session.changed.connect(self._refresh)

    def _refresh(self) -> None:
        tagging, roles = self._session.document.tagging, self._session.study.roles
        names = [(name, name) for name in tagging.columns] if tagging else []
        self.target.offer([("Choose a column", None), *names], roles.target)
        target = tagging.column("target") if tagging else None
        task = tagging.task if tagging else None
        guess = target.task if target else None
        automatic = _TASKS["survival" if roles.event else "binary" if roles.positive else guess]
        tasks = [(_task_text(each), each) for each in get_args(TaskName)]
        self.task.offer([(f"{automatic} (automatic)", None), *tasks], roles.task)
        self.task.setVisible(target is not None)
        self._timed.setVisible(task == "survival")
        offered = follow_up_guess(tagging) if tagging else None
        self._offer.setVisible(offered is not None)
        if offered:
            self._guess.setText(
                f'"{offered.time}" looks like a follow-up time, and "{offered.event}" its event.'
            )
        if tagging and task == "survival":
            self._show_follow_up(tagging)
        else:
            self._show_levels(target, task == "binary")

    def _show_levels(self, target: ColumnSummary | None, binary: bool) -> None:
        roles, levels = self._session.study.roles, target.levels if target else {}
        few = target is not None and target.task not in ("continuous", "count")
        offered = bool(roles.positive or (levels and (binary or (roles.task is None and few))))
        self.positive.offer(levels if offered else {}, roles.positive)
        self.positive.setVisible(offered)
        self._all_but_first.setVisible(offered and len(levels) > 2 and not roles.positive)
        first = elided(self, next(iter(levels), ""), 70).replace("&", "&&")
        self._all_but_first.setText(f'Count all but "{first}" as positive')
        if not target:
            hint = ROLES["target",]
        elif roles.positive or (binary and len(levels) > 2):
            hint = "Ticked levels count as positive."
        elif binary and levels:
            hint = f'"{list(levels)[-1]}" is positive unless you tick another.'
        else:
            hint = "To make it yes or no, tick the positive levels." if offered else ""
        self._hint.say(hint)

    def _show_follow_up(self, tagging: Tagging) -> None:
        roles, event, guess = tagging.roles, tagging.column("event"), tagging.preview.follow_up
        able = [n for n, each in tagging.columns.items() if each.levels and n != roles.target]
        options = [(f"Event: {name}", name) for name in able]
        self.event_column.offer([("Choose the event's column", None), *options], roles.event)
        horizons = guess.horizons if guess and guess.time == roles.target else ()
        chosen = "" if roles.horizon is None else f"{roles.horizon:.12g}"
        self.horizon.offer([f"{each:.12g}" for each in sorted(horizons)], chosen)
        levels = event.levels if event else {}
        offered = bool(roles.positive or (levels and not set(levels) <= {"0", "1"}))
        self.positive.offer(levels if offered else {}, roles.positive)
        self.positive.setVisible(offered)
        self._all_but_first.hide()
        self._refusal.say(None)
        ticks = " Tick the levels that are the event." if offered else ""
        self._hint.say(f"{_HORIZON_HELP} An event of 0 means censored.{ticks}")

    def _tick_all_but_first(self) -> None:
        tagging = self._session.document.tagging
        if tagging and (target := tagging.column("target")):
            self._session.update_roles(positive=tuple(target.levels)[1:])

    def _pick_task(self, task: TaskName | None) -> None:
        tagging, roles = self._session.document.tagging, self._session.study.roles
        if tagging and roles.event and task not in (None, "survival"):
            roles = tagging.with_column("event", None)
        keeps_levels = task in (None, "binary") or roles.event
        positive = roles.positive if keeps_levels else ()
        horizon = roles.horizon if roles.event or task == "survival" else None
        update = {"task": task, "positive": positive, "horizon": horizon}
        self._session.tag(roles.model_copy(update=update))

    def _choose_horizon(self, text: str) -> None:
        # A comma could mark thousands or decimals, and a horizon must not be off by a thousand.
        horizon = None if "," in text or "%" in text else typed_number(text)
        if text and (horizon is None or horizon <= 0):
            self._session.update_roles(horizon=None)
            self._refusal.say(f'"{text}" is no horizon. Type a number above 0, as 1825 or 2.5.')
        else:
            self._session.update_roles(horizon=horizon)


def _task_text(task: TaskName) -> str:
    return f"{_TASKS[task]} ({task})"
