"""The threshold slider. It reads stored figures, so it needs no fit and no data."""

from collections.abc import Callable, Collection
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QGridLayout, QWidget

from auditor.api import FEWEST_SUBJECTS
from auditor.api.sweeps import SweptThreshold, ThresholdSweep
from auditor.gui import theme
from auditor.gui.blocks.plots import Handle
from auditor.gui.blocks.table import Cells, CellsView
from auditor.gui.state.thresholds import SiteLine, SliderStop
from auditor.gui.widgets.banner import Banner
from auditor.gui.widgets.layout import Data, Index, card, column, row
from auditor.gui.widgets.marks import outcome_icon
from auditor.gui.widgets.reflowing import take_any_width
from auditor.gui.widgets.text import Label, button

TITLE = "Try a threshold"
_NO_STUDY = "To change that, open the study and run it with this threshold."
_WITHHELD = (
    "Below each rate is its 95% interval. Rates are withheld where they would reveal something of "
    f"under {FEWEST_SUBJECTS} subjects, and at the smallest of many sites. You then see a dash or, "
    "in grey, the rate at the nearest threshold. Verdicts are always at the slider's own."
)
_FIXED = "None of those changes with the threshold. A criterion such as sensitivity would."
_REPORTED = "In the report: "
_VERDICT, _FIRST_FIGURE = 1, 2


class ThresholdView(QWidget):
    """`moved` hears each new stop. Without a study to change, there is no `adopt`.

    The caller places `control`, which holds the slider, where it stays in view as the sites scroll.
    """

    def __init__(
        self,
        sweep: ThresholdSweep,
        at: int,
        moved: Callable[[int], object],
        adopt: Callable[[SweptThreshold], None] | None,
        links: tuple[Collection[str], Callable[[str], None]],
        set_criteria: Callable[[], None] | None,
        failures: str = "",
    ) -> None:
        super().__init__()
        self._sweep, self._moved, self._adopt = sweep, moved, adopt
        self.handle = Handle(Qt.Orientation.Horizontal)
        self.handle.setPageStep(3)
        self.handle.setAccessibleName("Threshold")
        self.handle.setMaximum(len(sweep.thresholds) - 1)
        self.handle.setValue(at)
        self.handle.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.threshold, self.standing = Label(look="title", wrap=False), Banner()
        self.threshold.setMinimumWidth(90)
        self.threshold.setAlignment(Qt.AlignmentFlag.AlignRight)
        # So that nothing shifts when the notice gains its button.
        self.standing.setMinimumHeight(self.fontMetrics().height() + 24)
        low, high = (Label(sweep.thresholds[n].label, "muted", wrap=False) for n in (0, -1))
        track = row(low, self.handle, high, self.threshold, grow=self.handle)
        self._figures = [(Label(look="title"), Label()) for _ in sweep.measures]
        self._remark, self.tally = Label(look="muted"), Label(look="heading")
        self.control = card(track, self.standing)
        rates = card(self._tiles(), self._remark)

        self.cells = _SiteCells(sweep)
        self.cells.show(SliderStop(sweep, at))
        self.table = _SiteTable(self.cells, sweep)
        self.table.link(*links)
        head = row(self.tally, spacing=14, grow=self.tally)
        if set_criteria:
            head.addWidget(button("Set your criteria →", set_criteria, "link"))
        criteria = Label(
            sweep.criteria if sweep.verdicts_move else f"{sweep.criteria} {_FIXED}", "muted"
        )
        notes = [Label(failures), criteria] if failures else [criteria]
        sites = card(head, *notes, self.table, Label(_WITHHELD, "muted"))
        self.setLayout(column(rates, sites, None, spacing=10))
        sites.setVisible(bool(sweep.sites))
        self.handle.valueChanged.connect(self._show)
        self._show(at)

    def _tiles(self) -> QGridLayout:
        grid = QGridLayout()
        grid.setHorizontalSpacing(14)
        grid.setVerticalSpacing(1)
        for at, (measure, figure) in enumerate(
            zip(self._sweep.measures, self._figures, strict=True)
        ):
            parts = Label(measure.label, "heading"), *figure, Label(measure.meaning, "muted")
            for line, part in enumerate(parts):
                part.setAlignment(Qt.AlignmentFlag.AlignTop)
                take_any_width(part)
                grid.addWidget(part, line, at)
            grid.setColumnStretch(at, 1)
        return grid

    def _show(self, at: int) -> None:
        stop, threshold, adopt = (
            SliderStop(self._sweep, at),
            self._sweep.thresholds[at],
            self._adopt,
        )
        self.threshold.setText(stop.label)
        self.handle.setAccessibleDescription(stop.standing)
        if stop.is_the_reports:
            self.standing.say(stop.standing, "note")
        elif adopt:
            action = f"Use {stop.label} and run again", lambda: adopt(threshold)
            self.standing.say(stop.standing, "warning", action)
        else:
            self.standing.say(f"{stop.standing} {_NO_STUDY}", "warning")
        for (value, ends), texts in zip(self._figures, stop.together(), strict=True):
            value.setText(texts[0])
            ends.setText(texts[1] and f"({texts[1]})")
        self._remark.setText(
            f"{self._sweep.caption} In brackets are 95% intervals. {threshold.remark}"
        )
        self.tally.setText(stop.tally)
        self.cells.show(stop)
        self._moved(at)


class _SiteCells(Cells):
    """The rows keep their order as the slider moves, so that the eye can follow a site."""

    def __init__(self, sweep: ThresholdSweep) -> None:
        columns = "Site", "Verdict", *(each.label for each in sweep.measures)
        super().__init__(columns, [("",) * len(columns)] * len(sweep.sites))
        self._lines: list[SiteLine] = []

    def show(self, stop: SliderStop) -> None:
        self._lines = stop.sites()
        self._rows = [self._cells(line) for line in self._lines]
        self.dataChanged.emit(
            self.index(0, 0), self.index(self.rowCount() - 1, len(self.columns) - 1)
        )

    def data(self, index: Index, role: int = Data.DisplayRole) -> Any:
        line = self._lines[self._order[index.row()]]
        if role == Data.DecorationRole and index.column() == _VERDICT and line.verdict:
            return outcome_icon(line.verdict.outcome)
        if role == Data.ForegroundRole and index.column() >= _FIRST_FIGURE and line.nearest:
            return QColor(theme.colours().muted)
        return super().data(index, role)

    @staticmethod
    def _cells(line: SiteLine) -> tuple[str, ...]:
        verdict = line.verdict.label if line.verdict else ""
        if line.reported:
            verdict += f"\n{_REPORTED}{line.reported.label}"
        figures = line.figures
        if line.nearest:
            figures = tuple(f"{each.splitlines()[0]}\nat {line.nearest}" for each in figures)
        return line.name, verdict, *figures


class _SiteTable(CellsView):
    """Its columns are as wide as they ever need to be, so that nothing jumps."""

    def __init__(self, cells: _SiteCells, sweep: ThresholdSweep) -> None:
        super().__init__(cells, "Each site at this threshold", tallest=None)
        width = self.fontMetrics().horizontalAdvance
        verdicts = (width(f"{_REPORTED}{each.label}") for each in sweep.verdicts)
        self._wanted[_VERDICT] = max(verdicts, default=0) + 44
        for at, measure in enumerate(sweep.measures, _FIRST_FIGURE):
            widest = "00.0 to 100.0" if measure.is_share else "-0.000 to -0.000"
            self._wanted[at] = max(width(measure.label), width(widest)) + 10
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        cells.dataChanged.connect(self._fit)
