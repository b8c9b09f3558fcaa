"""The finding `subgroup-gap`: one for each tagged column, and for each pair that adds to them."""

import math
from dataclasses import dataclass

from auditor.api import Dataset, Finding, Outcome, format_count, format_names
from auditor.api.formats import capitalised
from auditor.api.stats import SCORE_NAMES
from auditor_plugins.checks.subgroups.gaps import RATE_NAMES, Gap, Kind, Limits
from auditor_plugins.checks.subgroups.groups import Group
from auditor_plugins.checks.subgroups.wording import format_mean, format_share, outcome_clause

_MEASURED: dict[Kind, str] = {
    "misses": "the share of cases missed",
    "false_alarms": "the rate of false alarms",
    "errors": "the error rate",
    "level": "calibration",
    "slope": "calibration",
    "spread": "the size of its errors",
}
_OF_CALIBRATION: tuple[Kind, ...] = "level", "slope"
_MOST_CLAUSES = 4
_SUSPECT = 0.05


@dataclass(frozen=True)
class GapFindings:
    """Words one model's gaps."""

    method: str
    data: Dataset
    limits: Limits
    outcomes: dict[Gap, Outcome]
    is_assumed: bool
    """Whether the threshold is not the user's. A group of lower risk has more of its cases missed
    at any threshold, however right the model is, so such a gap alone is then no concern."""
    doubt: tuple[str, str] | None
    """As from `score_doubt`."""

    def of(self, groupings: list[list[Group]]) -> list[Finding]:
        """The largest harm first."""
        found: list[tuple[tuple[bool, float], Finding]] = []
        for groups in filter(None, groupings):
            members = set(groups)
            gaps = [gap for gap in self.outcomes if gap.group in members]
            concerns = [g for g in gaps if self.outcomes[g] == "concern" and self._is_own(g)]
            if faults := [gap for gap in concerns if not self._is_assumed(gap)]:
                worst = max(faults, key=self._priority)
                found.append((self._priority(worst)[1:], self._concern(worst, concerns, gaps)))
            elif len(groups[0].columns) == 1:
                found.append(((False, -math.inf), self._no_concern(groups, gaps, concerns)))
        return [finding for _, finding in sorted(found, key=lambda each: each[0], reverse=True)]

    def _is_assumed(self, gap: Gap) -> bool:
        return self.is_assumed and gap.threshold is not None

    def _is_own(self, gap: Gap) -> bool:
        """Whether a pair's gap is larger than any that one of its two columns shows alone."""
        columns = gap.group.columns
        singles = (
            other
            for other, outcome in self.outcomes.items()
            if outcome == "concern" and other.group.columns in (columns[:1], columns[1:])
        )
        # A fault in ranking or calibration shows in the rates too, but not the other way round.
        # One group's wrong level flattens the slope of all rows that it is pooled with.
        kinds = _OF_CALIBRATION if gap.kind == "slope" else (gap.kind,)
        alike = (each for each in singles if gap.kind in RATE_NAMES or each.kind in kinds)
        return len(columns) == 1 or all(
            gap.harm.low > each.harm.high for each in alike if not self._is_assumed(each)
        )

    def _priority(self, gap: Gap) -> tuple[bool, bool, float]:
        """A group whose rates alone differ may simply be at another risk, so it comes later."""
        own = (
            g for g, found in self.outcomes.items() if found == "concern" and g.group is gap.group
        )
        has_fault = any(not (each.threshold is not None or each.is_mirror) for each in own)
        return not gap.is_mirror, has_fault, gap.least_harm

    def _concern(self, worst: Gap, concerns: list[Gap], gaps: list[Gap]) -> Finding:
        group = worst.group
        own = sorted(
            (g for g in concerns if g.group is group), key=lambda g: (g is not worst, -g.harm.low)
        )
        clauses = [self._clause(gap) for gap in own[:_MOST_CLAUSES]]
        message = (
            f'For "{self.method}": {group.place}, {"; ".join(clauses)}. {self._interval(worst)}'
        )
        failed = {gap.group for gap in concerns if not (gap.is_mirror or self._is_assumed(gap))}
        if others := len(failed - {group}):
            message += f" A gap also stands in {format_count(others, 'other group')}."
        advice, brief = None, f"{capitalised(group.place)}, {clauses[0]}"
        levels = [self.outcomes[g] for g in gaps if g.group is group and g.kind == "level"]
        off = [gap for gap in concerns if gap.kind in _OF_CALIBRATION and not gap.is_mirror]
        if off and all(gap.group is not group for gap in off):
            place = max(off, key=lambda gap: gap.harm.low).group.place
            brief += f"; its calibration is off {place}"
            advice = f"Recalibrate the model {place}, on rows that it was not trained on."
        elif any(gap.kind in _OF_CALIBRATION for gap in own):
            advice = "Recalibrate the model for this group, on rows that it was not trained on."
            if any(gap.kind == "ranking" for gap in own):
                advice += (
                    " That cannot mend its ranking there, which takes other inputs or a refit."
                )
        elif all(gap.kind in RATE_NAMES for gap in own) and levels == ["clear"]:
            message += " A prediction means the same there, so this comes from the group's risks."
            brief += ", though a prediction means the same there"
            advice = (
                "Decide whether this gap is acceptable. To close it takes a threshold for each "
                "group, or inputs that tell more about this one."
            )
        return self._finding(
            "concern", f"{brief}.", message, group, threshold=worst.threshold, advice=advice
        )

    def _no_concern(self, groups: list[Group], gaps: list[Gap], assumed: list[Gap]) -> Finding:
        column = format_names(groups[0].columns)
        judged = [g for g in gaps if not (math.isnan(g.harm.high) or self._is_assumed(g))]
        unknown = {g.group for g in gaps if math.isnan(g.harm.high) and not self._is_assumed(g)}
        open_gaps = [gap for gap in judged if self.outcomes[gap] != "clear"]
        group, advice = None, None
        if not judged:
            clause = f"the groups of {column} have too few rows to be compared"
        elif open_gaps:
            widest = max(open_gaps, key=lambda gap: (gap.harm.low > 0, gap.harm.high))
            group = widest.group
            clause = f"a gap is not ruled out: {group.place}, {self._at_worst(widest)}"
        elif suspect := self._suspect_at_a_site(groups[0].columns[0]):
            clause = (
                f"it may have a gap at one site: {suspect.group.place}, {self._clause(suspect)}"
            )
        elif assumed := [gap for gap in assumed if gap.group not in unknown]:
            widest = max(assumed, key=self._priority)
            group = widest.group
            clause = (
                f"{group.place}, no gap that matters shows in its ranking or calibration, yet "
                f"{self._clause(widest)}"
            )
            advice = "State the threshold at which you act, so that the error rates can be judged."
        elif unknown:
            few = format_names(each.levels[0] for each in groups if each in unknown)
            clause = f"{few} could not be compared, though it serves the rest of {column} alike"
        elif self.doubt:
            clause, advice = (
                f"it serves the groups of {column} alike, but {self.doubt[0]}",
                self.doubt[1],
            )
        else:
            clause = f"no group of {column} falls short of the others by {self._bounds(judged)}"
            if len(self.data.environments) > 1:
                clause = f"over the environments together, {clause}"
            return self._worded("clear", clause, groups[0].columns[0], None, None)
        return self._worded("inconclusive", clause, groups[0].columns[0], group, advice)

    def _suspect_at_a_site(self, column: str) -> Gap | None:
        """The largest that would be a concern if these were the audit's only tests."""
        local = [g for g in self.outcomes if g.group.at_a_site and g.group.columns[0] == column]
        real = (g for g in local if g.harm.value > 1 and g.harm.p_value * len(local) < _SUSPECT)
        return max(real, key=lambda gap: (not gap.is_mirror, gap.harm.low), default=None)

    def _clause(self, gap: Gap) -> str:
        others = gap.group.others
        if gap.kind == "ranking":
            return f"its {self._name(gap)} is {gap.own:.2f}, against {gap.other:.2f} {others}"
        if gap.kind == "level":
            return outcome_clause(gap.own, gap.other, self.data, others)
        if gap.kind == "slope":
            how = "more" if gap.own > gap.other else "less"
            return f"the outcome rises {how} steeply with its predictions than {others}"
        if gap.kind == "spread":
            return f"its errors are {gap.own:.1f} times as large as {others}"
        own, other = format_share(gap.own), format_share(gap.other)
        does = {"misses": f"misses {own} of cases", "false_alarms": f"flags {own} of non-cases"}
        text = f"it {does.get(gap.kind, f'is wrong in {own} of rows')}"
        if gap.threshold is not None:
            text += (
                f" at {'an assumed' if self.is_assumed else 'a'} threshold of {gap.threshold:.3g}"
            )
        return f"{text}, against {other} {others}"

    def _name(self, gap: Gap) -> str:
        return _MEASURED.get(gap.kind) or SCORE_NAMES[self.data.task.ranking]

    def _size(self, kind: Kind, multiple: float) -> str:
        """A gap of this many limits, on the reader's scale."""
        if kind == "ranking":
            return f"{multiple * self.limits.score:.2f}"
        if kind in RATE_NAMES:
            return f"{100 * multiple * self.limits.score:.0f} points"
        if kind != "spread" and not self.data.classes:
            return format_mean(multiple * self.limits.margin, self.data)
        logs = multiple * (self.limits.log_ratio if kind == "spread" else self.limits.margin)
        return f"a factor of {math.exp(min(logs, 9)):,.1f}"

    def _what(self, gap: Gap) -> str:
        if gap.kind in _OF_CALIBRATION:
            return f"the {'odds' if self.data.classes else 'mean outcome'} at the same prediction"
        return self._name(gap)

    def _interval(self, gap: Gap) -> str:
        ends = gap.harm.value, gap.harm.low, gap.harm.high
        value, low, high = (self._size(gap.kind, end) for end in ends)
        low, high = (
            end.removeprefix("a factor of ").removesuffix(" points") for end in (low, high)
        )
        return f"The gap in {self._what(gap)} is {value} (95% interval {low} to {high})."

    def _at_worst(self, gap: Gap) -> str:
        how = "differ" if gap.kind in _OF_CALIBRATION else "be worse"
        return f"{self._what(gap)} could {how} by {self._size(gap.kind, gap.harm.high)}"

    def _bounds(self, gaps: list[Gap]) -> str:
        parts = {
            "an error rate" if gap.kind in RATE_NAMES else self._what(gap): self._size(gap.kind, 1)
            for gap in gaps
        }
        *first, last = (f"{size} in {what}" for what, size in parts.items())
        return " or ".join(filter(None, [", ".join(first), last]))

    def _worded(
        self, outcome: Outcome, clause: str, column: str, group: Group | None, advice: str | None
    ) -> Finding:
        message = f'For "{self.method}": {clause}.'
        found = self._finding(outcome, f"{capitalised(clause)}.", message, group, advice=advice)
        return found.model_copy(update={"subgroup": column})

    def _finding(
        self,
        outcome: Outcome,
        brief: str,
        message: str,
        group: Group | None,
        threshold: float | None = None,
        advice: str | None = None,
    ) -> Finding:
        keys = group.keys if group else {}
        return Finding(
            code="subgroup-gap",
            outcome=outcome,
            method=self.method,
            subgroup=keys.get("subgroup"),
            level=keys.get("level"),
            threshold=threshold,
            brief=brief,
            message=message,
            advice=advice,
        )
