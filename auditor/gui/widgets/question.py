"""Asks, under an error's message, for the one choice that mends it."""

from PySide6.QtWidgets import QLineEdit, QWidget

from auditor.api import InputError, Option
from auditor.gui.session import Session
from auditor.gui.state.answers import OptionPrompt
from auditor.gui.widgets.layout import column, row
from auditor.gui.widgets.pickers import OrderList, Picker
from auditor.gui.widgets.text import Label, button


class QuestionForm(QWidget):
    """Hidden until there is something to ask. The answer is an edit like any other."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._question: OptionPrompt | None = None
        self._picked: str | None = None
        self._title, self._refusal = Label(look="heading"), Label(look="problem")
        self.picker = Picker("Answer", self._pick)
        self.picker.setMinimumContentsLength(22)
        self.order, self.line = OrderList("Answer"), QLineEdit()
        self.line.setAccessibleName("Answer")
        self.line.setMaximumWidth(260)
        self.line.textChanged.connect(self._pick)
        self.line.returnPressed.connect(self._apply)
        self._buttons = button("Apply", self._apply), button("Apply and run", self._apply_and_run)
        editors = self.picker, self.order, self.line
        self.setLayout(column(self._title, row(*editors, *self._buttons, None), self._refusal))
        self.hide()

    def ask(self, option: Option | None, *, can_run: bool = True) -> None:
        question = option and OptionPrompt(option, self._session.document)
        question = question if question and question.can_be_answered else None
        self.setVisible(question is not None)
        self._buttons[1].setVisible(can_run)
        before, self._question = self._question, question
        if question is None or question == before:
            return
        choices, ordered = question.choices, question.option.ordered
        self._title.setText(question.title)
        first = choices[0] if choices and (ordered or len(choices) == 1) else None
        self.picker.offer([("Choose…", None), *((each, each) for each in choices)], first)
        self.picker.setVisible(bool(choices) and not ordered)
        self.order.offer(choices if ordered else ())
        self.order.setVisible(ordered)
        self.line.clear()
        self.line.setVisible(not choices)
        self._pick(first)

    def _pick(self, value: str | None) -> None:
        self._picked = value or None
        self._refusal.say(None)
        for each in self._buttons:
            each.setEnabled(self._picked is not None)

    def _apply(self) -> bool:
        question, session = self._question, self._session
        if question is None or self._picked is None:
            return False
        try:
            study = question.answered(self.order.levels or [self._picked])
        except InputError as error:
            self._refusal.say(session.reword(error.message))
            return False
        session.edit(study)
        if "data" in session.document.problems:
            session.read_again()
        return True

    def _apply_and_run(self) -> None:
        if self._apply():
            self._session.run()
