"""A heading that unfolds into widgets, which are made only then."""

from collections.abc import Callable, Iterator, Sequence

from PySide6.QtWidgets import QWidget

from auditor.gui.incremental import IncrementalBuilder
from auditor.gui.widgets.layout import column, panel, row
from auditor.gui.widgets.text import Label, button, no_mnemonic

# Every card adds to the cost of laying out the page, so long lists come in batches.
_BATCH = 25


class Folded(QWidget):
    def __init__(self, title: str, makers: Sequence[Callable[[], QWidget]], hint: str = "") -> None:
        super().__init__()
        self._title, self._makers, self._builder = title, list(makers), IncrementalBuilder(self)
        self._heading, remark = button(f"▸  {title}", self.toggle, "fold"), Label(hint, "muted")
        self._heading.setAccessibleName(title)
        self._heading.setCheckable(True)
        self._more = button("", lambda: self._builder.run(self._batch()), "link")
        self._items = column(spacing=6)
        self._body = panel(column(self._items, self._more, spacing=6))
        head = row(self._heading, remark, spacing=14, grow=remark)
        self.setLayout(column(head, self._body, spacing=4))
        self._body.hide()

    def toggle(self) -> None:
        opening = self._body.isHidden()
        self._heading.setText(f"{'▾' if opening else '▸'}  {no_mnemonic(self._title)}")
        self._heading.setChecked(opening)
        if opening and not self._items.count():
            self._more.hide()
            self._builder.run(self._batch())
        self._body.setVisible(opening)

    def _batch(self) -> Iterator[None]:
        for _ in range(min(_BATCH, len(self._makers))):
            made = self._makers.pop(0)()
            self._items.addWidget(made)
            made.show()
            yield
        self._more.setText(f"Show more ({len(self._makers):,} left)")
        self._more.setVisible(bool(self._makers))
