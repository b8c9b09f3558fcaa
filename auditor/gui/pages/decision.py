"""Where the user acts on a prediction, and what a model must achieve at a site."""

from PySide6.QtWidgets import QLineEdit, QWidget

from auditor.api import InputError, Task
from auditor.api.requirements import parse_requirements, site_measures
from auditor.api.stats import Scale
from auditor.gui.session import Session
from auditor.gui.state.fields import typed_number
from auditor.gui.state.wording import measure_label
from auditor.gui.widgets.layout import card, column, form_row, panel, row
from auditor.gui.widgets.pickers import EntryList, Picker
from auditor.gui.widgets.text import Label, button

_THRESHOLD_HELP = (
    "A probability, or a value of a plain score. With none, the outcome's rate is used."
)
_CRITERION_HELP = "What a model must achieve at each site. With none, the report states its own."
_SIGNS = [("at least", ">="), ("at most", "<=")]
_SCALES: dict[str | None, Scale] = {"score": "score", "class": "label"}


class DecisionCard(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.thresholds = EntryList(lambda at: self._remove("threshold", at))
        self.threshold = _entry("Threshold", "Such as 0.2")
        self.threshold.returnPressed.connect(self._add_threshold)
        typing = row(self.threshold, button("Add threshold", self._add_threshold))
        self._threshold_problem = Label(look="problem")
        below = self._threshold_problem, self.thresholds
        self._acting = panel(form_row("Act from", typing, _THRESHOLD_HELP, *below))

        self.criteria = EntryList(lambda at: self._remove("require", at))
        self._measure, self._sign = "", ">="
        self.measure = Picker("Measure", self._pick_measure)
        self.sign = Picker("At least or at most", self._pick_sign)
        self.sign.setMinimumContentsLength(6)
        self.limit = _entry("Limit", "Such as 0.7")
        self.limit.returnPressed.connect(self._add_criterion)
        limit = row(self.sign, self.limit, button("Add criterion", self._add_criterion))
        self._criterion_problem = Label(look="problem")
        below = self._criterion_problem, self.criteria
        requiring = form_row("Require", self.measure, _CRITERION_HELP, limit, *below)
        self.setLayout(column(card(Label("Your decision", "title"), self._acting, requiring)))
        session.changed.connect(self._refresh)

    def _refresh(self) -> None:
        roles, tagging = self._session.study.roles, self._session.document.tagging
        task = (tagging and tagging.task) or "binary"
        has_classes = task in ("binary", "survival", "multiclass")
        kind = Task(task, ("", "") if has_classes else ())
        self._acting.setVisible(kind.is_binary or bool(roles.threshold))
        self.thresholds.offer([f"{value:.12g}" for value in roles.threshold])
        self.criteria.offer(roles.require)
        models = [*roles.predictions, *(path.stem for path in self._session.study.models)]
        scales = [_SCALES.get(roles.scale_of(name), "mean") for name in models] or ["mean"]
        names = list(dict.fromkeys(n for scale in scales for n in site_measures(kind, scale)))
        if self._measure not in names:
            self._measure = names[0]
        self.measure.offer([(measure_label(n), n) for n in names], self._measure)
        self.sign.offer(_SIGNS, self._sign)
        self._threshold_problem.say(None)
        self._criterion_problem.say(None)

    def _pick_measure(self, name: str) -> None:
        self._measure = name

    def _pick_sign(self, sign: str) -> None:
        self._sign = sign

    def _add_threshold(self) -> None:
        if (value := typed_number(self.threshold.text())) is None:
            self._threshold_problem.say("Type a number, such as 0.2 or 20%.")
            return
        self.threshold.clear()
        given = dict.fromkeys([*self._session.study.roles.threshold, value])
        self._session.update_roles(threshold=tuple(given))

    def _add_criterion(self) -> None:
        """It replaces an earlier limit on the same side of the same measure."""
        if (value := typed_number(self.limit.text())) is None:
            self._criterion_problem.say("Type a number, such as 0.7 or 70%.")
            return
        stem = f"{self._measure}{self._sign}"
        others = [each for each in self._session.study.roles.require if not each.startswith(stem)]
        criteria = (*others, f"{stem}{value:.12g}")
        try:
            parse_requirements(criteria)
        except InputError as error:
            self._criterion_problem.say(error.message)
            return
        self.limit.clear()
        self._session.update_roles(require=criteria)

    def _remove(self, field: str, at: int) -> None:
        given = getattr(self._session.study.roles, field)
        self._session.update_roles(**{field: given[:at] + given[at + 1 :]})


def _entry(name: str, placeholder: str) -> QLineEdit:
    line = QLineEdit(placeholderText=placeholder)
    line.setAccessibleName(name)
    return line
