"""A small window on one column, by environment."""

from collections.abc import Iterator

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QBoxLayout, QDialog, QWidget

from auditor.api import Block, Floats, Interval, IntervalChart, Series, XYChart
from auditor.engine.audit.profiles import FEWEST_ROWS, Profile, Profiles
from auditor.gui.blocks.render import render_block
from auditor.gui.incremental import IncrementalBuilder
from auditor.gui.lookahead import Lookahead
from auditor.gui.pages.role_table import MOST_HISTOGRAMS
from auditor.gui.session import Session
from auditor.gui.widgets.layout import column, panel, row, scrolling
from auditor.gui.widgets.pickers import Picker
from auditor.gui.widgets.text import Label, button

_NO_TEST = "This describes the rows and is no test: small groups vary by chance."


class ColumnDialog(QDialog):
    """One column's distribution and its relation to the target, as the study is now tagged."""

    def __init__(self, parent: QWidget, session: Session, lookahead: Lookahead) -> None:
        super().__init__(parent)
        self._session, self._lookahead, self._builder = session, lookahead, IncrementalBuilder(self)
        self._window, self._name, self._first = parent, "", 0
        self._drawn: tuple[str, int, Profiles | None] = "", 0, None
        self.batch = Picker("Environments to show", self._pick_batch)
        self.batch.setMinimumContentsLength(26)
        self.title, self.remark, self.sheet = Label(look="title"), Label(look="muted"), scrolling()
        head = row(self.title, self.batch, button("Close", self.hide), grow=self.title)
        layout = column(head, self.remark, self.sheet, grow=self.sheet)
        layout.setContentsMargins(16, 12, 16, 12)
        self.setLayout(layout)
        self.setWindowTitle("Column by environment")
        lookahead.changed.connect(self._refresh)

    def show_column(self, name: str) -> None:
        self._name = name
        if not self.isVisible():
            self.resize(self._window.size() * 0.9)
        self.show()
        self.raise_()
        self._lookahead.want_profiles(True)
        self._refresh()

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():
            self._lookahead.want_profiles(False)

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        name, tagging = self._name, self._session.document.tagging
        summary = tagging.columns.get(name) if tagging else None
        answer, profiles = self._lookahead.answer("profiles"), self._lookahead.profiles
        self.title.setText(name)
        if summary is None or not self._lookahead.applies("profiles"):
            remark = "This column has not been read."
        elif answer is None:
            remark = "Counting its values…"
        else:
            remark = answer.problem or summary.problem or " ".join(summary.notes)
            if profiles and not profiles.target:
                remark += " Choose a target to see how this column relates to it."
        self.remark.say(remark.strip())
        total = len(profiles.environments) if profiles else 0
        self._first = self._first if self._first < total else 0
        starts = range(0, total, MOST_HISTOGRAMS)
        batches = [
            (f"Environments {n + 1} to {min(n + starts.step, total)} of {total}", n) for n in starts
        ]
        self.batch.offer(batches, self._first)
        self.batch.setVisible(len(batches) > 1)
        if (name, self._first) != self._drawn[:2] or profiles is not self._drawn[2]:
            self._drawn = name, self._first, profiles
            charts = row(spacing=12)
            self.sheet.setWidget(panel(column(charts, None)))
            self._builder.run(self._draw(charts, name, profiles))

    def _pick_batch(self, first: int) -> None:
        self._first = first
        self._refresh()

    def _draw(self, charts: QBoxLayout, name: str, profiles: Profiles | None) -> Iterator[None]:
        if profiles and name in profiles.columns:
            which = slice(self._first, self._first + MOST_HISTOGRAMS)
            for block in _column_charts(name, profiles, which):
                charts.addWidget(render_block(block), 1, Qt.AlignmentFlag.AlignTop)
                yield


def _column_charts(name: str, profiles: Profiles, which: slice) -> list[Block]:
    """Its distribution in `which` environments, then its relation to any target."""
    profile, sizes = profiles.columns[name], list(profiles.environments.items())[which]
    shares = profile.shares[which]
    names = [
        f"{environment} ({rows:,} rows" + (f", {blank:.0%} blank)" if blank >= 0.005 else ")")
        for (environment, rows), blank in zip(sizes, 1 - shares.sum(axis=1), strict=True)
    ]
    caption = "Shares of each environment's rows."
    if profiles.left_out:
        caption += f" The {profiles.left_out:,} smallest environments are left out."
    titles = "Distribution", caption, name, "Share of rows"
    blocks = [_chart(titles, profile, names, np.tile(profile.centres, (len(names), 1)), shares)]
    if profiles.target:
        groups = "level" if profile.levels else "value, or each fifth of the values,"
        caption = f"A point for each {groups} with {FEWEST_ROWS} rows or more. {_NO_TEST}"
        titles = "Relation to the target", caption, name, profiles.target
        plain = [environment for environment, _ in sizes]
        blocks.append(_chart(titles, profile, plain, profile.x[which], profile.y[which]))
    return blocks


def _chart(
    titles: tuple[str, str, str, str], profile: Profile, names: list[str], x: Floats, y: Floats
) -> Block:
    title, caption, x_axis, y_axis = titles
    if not profile.levels:
        series = tuple(
            Series(name=name, x=tuple(xs[~np.isnan(ys)]), y=tuple(ys[~np.isnan(ys)]))
            for name, xs, ys in zip(names, x, y, strict=True)
        )
        return XYChart(title=title, caption=caption, x_axis=x_axis, y_axis=y_axis, series=series)
    intervals = tuple(
        Interval(label=level, series=name, value=values[at])
        for at, level in enumerate(profile.levels)
        for name, values in zip(names, y, strict=True)
    )
    return IntervalChart(title=title, caption=caption, axis=y_axis, intervals=intervals)
