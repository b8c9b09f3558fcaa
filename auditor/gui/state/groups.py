"""The sites and subgroups that a report speaks of, and what it says of each."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from auditor.api import (
    Block,
    Finding,
    HeatMap,
    IntervalChart,
    Measure,
    PanelChart,
    Report,
    Section,
    TableBlock,
    XYChart,
    format_interval,
    format_number,
)
from auditor.api.formats import format_group
from auditor.api.legible import without_aside
from auditor.api.report import About
from auditor.gui.state.wording import measure_label

_SPLITS = {"id": "in distribution", "ood": "as a new site"}
_NAMING_COLUMNS = 3


@dataclass(frozen=True)
class Group:
    """An environment, or one `level` of the column `subgroup`."""

    level: str
    subgroup: str | None = None

    @property
    def name(self) -> str:
        """As charts and tables have it."""
        return format_group(self.subgroup, self.level) if self.subgroup else self.level

    @property
    def peers(self) -> str:
        return "groups" if self.subgroup else "sites"

    def owns(self, item: About) -> bool:
        return self in groups_of(item)

    def is_named_in(self, finding: Finding) -> bool:
        """A finding about several sites has none as its key, and quotes their names."""
        if self.subgroup or finding.environment:
            return self.owns(finding)
        # A number in quotes is as likely to be the level of some input.
        return f'{"in " if self.level.isdigit() else ""}"{self.level}"' in finding.message


def groups_of(item: About) -> list[Group]:
    found = [Group(item.environment)] if item.environment else []
    return [*found, Group(item.level, item.subgroup)] if item.subgroup and item.level else found


def groups_in(report: Report) -> dict[str, Group]:
    """By name: the sites, and then the subgroups."""
    provenance = report.provenance
    sites = [*provenance.environments, *provenance.unlabelled]
    items = (item for each in report.sections for item in (*each.measures, *each.findings))
    subgroups = [group for item in items for group in groups_of(item) if group.subgroup]
    groups = [*map(Group, sites if len(sites) > 1 else ()), *subgroups]
    return {group.name: group for group in groups}


def labelled_groups(block: Block, groups: Mapping[str, Group]) -> dict[str, Group]:
    """By the labels in this block that stand for them, such as "North (303 rows)"."""
    named = ((text, groups.get(text) or groups.get(without_aside(text))) for text in labels(block))
    return {text: group for text, group in named if group}


def labels(block: Block) -> list[str]:
    """The texts that name its rows, panels or series."""
    if isinstance(block, IntervalChart):
        return [each.label for each in block.intervals]
    if isinstance(block, TableBlock):
        # Past the first column, a bare number is a count and not a site's name.
        later = (cell for row in block.rows for cell in row[1:_NAMING_COLUMNS])
        return [*(row[0] for row in block.rows if row), *(c for c in later if not c.isdigit())]
    if isinstance(block, PanelChart):
        return [each.title for each in block.panels]
    if isinstance(block, XYChart):
        return [each.name for each in block.series]
    return [*block.rows, *block.columns] if isinstance(block, HeatMap) else []


def beside_the_others(group: Group, section: Section, model: str | None) -> TableBlock | None:
    """The section's measures of the group, each with those of its peers. `model` picks one's."""
    alike: dict[tuple[object, ...], list[Measure]] = {}
    for measure in section.measures:
        is_peer = measure.subgroup == group.subgroup if group.subgroup else measure.environment
        if is_peer and measure.value is not None and measure.method in (None, model):
            varying = "level" if group.subgroup else "environment"
            keys = (getattr(measure, key) for key in About.model_fields if key != varying)
            alike.setdefault((measure.name, measure.unit, *keys), []).append(measure)
    pairs = [(m, peers) for peers in alike.values() for m in peers if group.owns(m)]
    if not pairs:
        return None
    several_splits = len({own.split for own, _ in pairs} - {None}) > 1
    rows = ((_measure_title(m, group, several_splits), *_figures(m, peers)) for m, peers in pairs)
    others = f"Other {group.peers}: median (lowest to highest)"
    columns = "Measure", "Here (95% interval)", others, "Rank, highest first"
    return TableBlock(
        title=f"Its measures, and those of the other {group.peers}",
        columns=columns,
        rows=tuple(rows),
    )


def exhibits_with(
    group: Group, section: Section, model: str | None
) -> list[IntervalChart | TableBlock]:
    """The section's charts and tables in which it has a row, the charts first."""
    blocks = [each for each in section.blocks if isinstance(each, IntervalChart | TableBlock)]
    blocks = [each for each in blocks if each.method in (None, model)]
    own = (each for each in blocks if labelled_groups(each, {group.name: group}))
    return sorted(own, key=lambda each: isinstance(each, TableBlock))


def _measure_title(measure: Measure, group: Group, with_split: bool) -> str:
    other = measure.environment if group.subgroup else measure.level
    subjects = measure.feature, measure.confounder, measure.remedy, measure.period, other
    parts = [measure_label(measure.name), *(f'"{each}"' for each in subjects if each)]
    if measure.covariates:
        parts.append(f"{measure.covariates.replace('_', ' ')} inputs")
    if measure.threshold is not None:
        parts.append(f"at {measure.threshold:.3g}")
    if with_split and measure.split:
        parts.append(_SPLITS[measure.split])
    return ", ".join(parts) + (f" ({measure.unit})" if measure.unit else "")


def _figures(own: Measure, peers: Sequence[Measure]) -> tuple[str, str, str]:
    """Its value, the others' and its rank."""
    values = [each.value for each in peers if each.value is not None]
    others = [each.value for each in peers if each is not own and each.value is not None]
    are_counts = own.low is None and all(value % 1 == 0 for value in values)
    write = "{:,.0f}".format if are_counts else format_number
    here = write(own.value) if are_counts else format_interval(own.value, own.low, own.high)
    if not others or own.value is None:
        return here, "", ""
    spread = write(statistics.median(others))
    if len(others) > 1:
        spread += f" ({write(min(others))} to {write(max(others))})"
    return here, spread, f"{1 + sum(value > own.value for value in others)} of {len(values)}"
