"""The audit on show beside an earlier one, or beside a saved report."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from weakref import WeakKeyDictionary

from PySide6.QtWidgets import QWidget

from auditor.api import Comparison, Report
from auditor.engine.reports.report_file import load_report, report_suffixes
from auditor.gui.blocks.render import render_block
from auditor.gui.session import Session
from auditor.gui.state.document import AuditResult
from auditor.gui.widgets import dialogs
from auditor.gui.widgets.banner import Banner
from auditor.gui.widgets.layout import card, column, panel, row
from auditor.gui.widgets.pickers import Picker
from auditor.gui.widgets.text import Label, button
from auditor.tools.comparison import audit_name, compare_reports
from auditor.tools.comparison.changes import change_in_short
from auditor.tools.comparison.models import models_of

TITLE = "Before and after"


@dataclass(frozen=True)
class _Side:
    source: AuditResult | Path
    model: str | None = None
    """None for the usual match."""


class ComparisonView:
    """`opened` hears that the user has asked for a comparison, or for another one."""

    def __init__(
        self,
        banner: Banner,
        session: Session,
        export: Callable[[Comparison], None],
        opened: Callable[[], None],
    ) -> None:
        self._banner, self._session, self._export, self._opened = banner, session, export, opened
        self._chosen: tuple[AuditResult, _Side, _Side] | None = None
        """The audit that was on show, and the sides that the user picked then."""
        self._changes: WeakKeyDictionary[AuditResult, str] = WeakKeyDictionary()

    @property
    def applies(self) -> bool:
        return self._sides is not None

    def runs(self) -> list[tuple[str, AuditResult]]:
        """The open study's audits, each named by what changed since the one before."""
        results, registry = self._session.document.results, self._session.registry
        for before, after in pairwise(results):
            if after not in self._changes:
                self._changes[after] = change_in_short(before.report, after.report, registry)
        names = (
            path.name if (path := self._path_of(each)) else self._changes.get(each, "First audit")
            for each in results
        )
        return [(f"{at + 1}. {name}", results[at]) for at, name in enumerate(names)]

    def ask_report(self) -> None:
        """The earlier of the two audits is taken to be the one before."""
        session, shown = self._session, self._session.document.shown
        suffixes = report_suffixes(session.registry)
        paths = dialogs.ask_files(self._banner.window(), "A report to compare with", suffixes)
        if not (paths and shown):
            return

        def done(report: Report) -> None:
            if session.document.shown is shown:
                session.document.compared[paths[0]] = report
                is_later = report.provenance.created > shown.report.provenance.created
                sides = _Side(paths[0]), _Side(shown)
                self._banner.hide()
                self._choose(*(sides[::-1] if is_later else sides))

        session.file_queue.start(
            "Opening",
            lambda _: load_report(paths[0], session.registry),
            done,
            self._banner.say,
        )

    def widgets(self) -> Iterator[QWidget]:
        if (sides := self._sides) is None:
            return
        before, after = sides
        comparison = self._compare(before, after)
        title = Label(TITLE, "title")
        tools = (
            button("Open a saved report…", self.ask_report, "link"),
            button("Export this comparison…", lambda: self._export(comparison)),
        )
        yield panel(row(title, *tools, spacing=16, grow=title))
        lines = (
            self._pickers("Before", before, lambda side: self._choose(side, after)),
            self._pickers("After", after, lambda side: self._choose(before, side)),
        )
        yield panel(column(*lines, spacing=4))
        yield card(*map(Label, comparison.summary.splitlines()))
        for section in (each for each in comparison.sections if each.blocks):
            yield Label(section.title, "title")
            yield from (render_block(block, self._session.reword) for block in section.blocks)

    @property
    def _sides(self) -> tuple[_Side, _Side] | None:
        document = self._session.document
        if (shown := document.shown) is None:
            return None
        if self._chosen and self._chosen[0] is shown:
            return self._chosen[1:]
        if len(document.results) > 1:
            at = max(1, document.results.index(shown))
            return _Side(document.results[at - 1]), _Side(document.results[at])
        mended = shown.report.provenance.mended
        answered = (each.method for each in shown.report.answers if each.method in mended)
        if name := next(answered, None):
            return _Side(shown, mended[name]), _Side(shown, name)
        return None

    def _choose(self, before: _Side, after: _Side) -> None:
        if shown := self._session.document.shown:
            self._chosen = shown, before, after
            self._opened()

    def _report(self, source: AuditResult | Path) -> Report:
        return (
            self._session.document.compared[source] if isinstance(source, Path) else source.report
        )

    def _compare(self, before: _Side, after: _Side) -> Comparison:
        def name(source: AuditResult | Path) -> str:
            path = source if isinstance(source, Path) else self._path_of(source)
            return path.name if path else audit_name(self._report(source))

        reports = self._report(before.source), self._report(after.source)
        names, models = (name(before.source), name(after.source)), (before.model, after.model)
        return compare_reports(*reports, self._session.registry, names, models)

    def _path_of(self, result: AuditResult) -> Path | None:
        return None if result.study else self._session.document.report_path

    def _pickers(self, title: str, side: _Side, picked: Callable[[_Side], None]) -> QWidget:
        document = self._session.document
        audit = Picker(f"{title}: audit", lambda source: picked(_Side(source)))
        audit.offer([*self.runs(), *((path.name, path) for path in document.compared)], side.source)
        model = Picker(f"{title}: model", lambda name: picked(replace(side, model=name)))
        names = models_of(self._report(side.source))
        model.offer([("Model: automatic", None), *((n, n) for n in names)], side.model)
        for picker in (audit, model):
            picker.setMinimumContentsLength(20)
        label = Label(title, "heading")
        label.setFixedWidth(60)
        return panel(row(label, audit, model, grow=audit))
