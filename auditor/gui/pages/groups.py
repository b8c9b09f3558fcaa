"""The list of a report's sites and subgroups, and one of them alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from PySide6.QtWidgets import QWidget

from auditor.api import Finding, IntervalChart, Report, TableBlock, format_count, topics
from auditor.api.answers import answered_models
from auditor.api.chapters import about_models, headline_of
from auditor.api.sweeps import SiteVerdict
from auditor.gui.pages.findings import ReportViews, beside_mark, pinned
from auditor.gui.state.groups import Group, beside_the_others, exhibits_with
from auditor.gui.state.thresholds import sweeps_in
from auditor.gui.widgets.folded import Folded
from auditor.gui.widgets.layout import card, column, panel, row
from auditor.gui.widgets.pickers import Picker
from auditor.gui.widgets.text import Label, button, elided

TITLE = "Sites and groups"
_AGAINST = "Against the criteria"
_NOT_NAMED = (
    "No finding singles it out. That is no all-clear, since it may have too few rows to tell."
)


@dataclass(frozen=True)
class GroupViews:
    report: Report
    views: ReportViews
    model: str | None
    """The one that the user picked, if any."""
    pick_model: Callable[[str], None]

    def listing(self) -> Iterator[QWidget]:
        yield self._head(TITLE)
        found = [
            (name, self._rows(group), self._verdict(group), self._concerns(group))
            for name, group in self.views.groups.items()
        ]
        lines = [
            (
                name,
                "" if rows is None else f"{rows:,}",
                verdict[0].label if verdict else "",
                concerns,
            )
            for name, rows, verdict, concerns in found
        ]
        headings = "Name", "Rows", _AGAINST, "Concerns that name it"
        kept = [at for at in range(len(headings)) if any(line[at] for line in lines)]
        table = TableBlock(
            title="Click a name, or press Enter on its row, to see it alone",
            caption=next((verdict[1] for _, _, verdict, _ in found if verdict), ""),
            columns=tuple(headings[at] for at in kept),
            rows=tuple(tuple(line[at] for at in kept) for line in lines),
        )
        yield self.views.block(table)

    def alone(self, group: Group, came_from: str, back: Callable[[], None]) -> Iterator[QWidget]:
        views = self.views
        link = button("", back, "link")
        link.setText(f"← Back to {elided(link, came_from, 300).replace('&', '&&')}")
        link.setToolTip("Esc")
        others = Picker("Site or group", views.show_group)
        others.setMinimumContentsLength(22)
        others.offer(views.groups.items(), group)
        yield pinned(panel(row(link, None, others), margins=(4, 0)))
        rows = self._rows(group)
        yield self._head(group.name + (f" · {format_count(rows, 'row')}" if rows else ""))
        own = [
            section.model_copy(update={"findings": self._about(group, section.findings)})
            for section in views.sections
        ]
        if found := topics(own):
            yield from views.listing(found)
        else:
            yield Label(_NOT_NAMED, "muted")
        # After the findings, since a site can meet the criteria and still have a concern.
        if verdict := self._verdict(group):
            heading = Label(f"{_AGAINST}: {verdict[0].label}", "heading")
            text = column(heading, Label(verdict[1], "muted"), spacing=3)
            yield card(beside_mark(verdict[0].outcome, text))
        yield from self._measures(group)

    @property
    def _model(self) -> str | None:
        known = [*answered_models(self.report.answers), *self.report.provenance.methods]
        return self.model if self.model in known else next(iter(known), None)

    def _head(self, title: str) -> QWidget:
        heading, models = Label(title, "title"), self.report.provenance.methods
        line = row(heading, grow=heading)
        if len(models) > 1:
            line.addWidget(model_picker(models, self._model, self.pick_model, self.views))
        return panel(line)

    def _measures(self, group: Group) -> Iterator[QWidget]:
        """A fold for each check. The one with the most to show is first, and open."""
        shown = []
        for section in self.views.sections:
            table = beside_the_others(group, section, self._model)
            exhibits = [
                about_models(each, self.report, [*filter(None, [self._model])])
                for each in exhibits_with(group, section, self._model)
                # The measures hold what a table of every model would only repeat.
                if not table or each.method or isinstance(each, IntervalChart)
            ]
            if blocks := [*filter(None, [table]), *exhibits]:
                shown.append((section, blocks))
        shown.sort(key=lambda pair: (not pair[0].sweeps, -len(pair[1])))
        if shown:
            yield Label(f"Beside the other {group.peers}", "title")
        for at, (section, blocks) in enumerate(shown):
            folded = Folded(section.title, [partial(self.views.block, b) for b in blocks])
            yield folded
            if not at:
                folded.toggle()

    def _about(self, group: Group, findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
        models = None, self._model
        return tuple(f for f in findings if f.method in models and group.is_named_in(f))

    def _concerns(self, group: Group) -> str:
        headlines = (
            headline_of(topic, self.report)
            for topic in self.views.topics
            if topic.outcome == "concern" and self._about(group, topic.findings)
        )
        return " · ".join(dict.fromkeys(headlines))

    def _rows(self, group: Group) -> int | None:
        provenance = self.report.provenance
        sizes = provenance.environments | provenance.unlabelled
        return None if group.subgroup else sizes.get(group.level)

    def _verdict(self, group: Group) -> tuple[SiteVerdict, str] | None:
        """The report's, and what it is against."""
        for sweep in (each for each in sweeps_in(self.report) if each.method == self._model):
            for site in sweep.sites:
                if Group(site.environment or "") == group and site.reported is not None:
                    own = " and ".join(e.label for e in sweep.thresholds if e.is_reported)
                    at = f" The report's threshold is {own}." if own and sweep.verdicts_move else ""
                    return sweep.verdicts[site.reported], sweep.criteria + at
        return None


def model_picker(
    models: tuple[str, ...], current: str | None, picked: Callable[[str], None], views: ReportViews
) -> Picker:
    picker = Picker("Model", picked)
    picker.setMinimumContentsLength(22)
    picker.offer([(f"Model: {views.words.name(each)}", each) for each in models], current)
    return picker
