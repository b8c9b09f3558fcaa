"""Applies a saved remedy to new rows, one environment at a time."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from auditor.api import (
    FittedRemedy,
    Floats,
    Ints,
    Option,
    Remedy,
    Rows,
    Site,
    Task,
    count_distinct,
    format_count,
    format_names,
)
from auditor.api.stats import rows_by_group
from auditor.engine.deploy.new_outcomes import NewOutcomes
from auditor.engine.deploy.saved_columns import Marks
from auditor.engine.deploy.saved_models import ModelCard
from auditor.engine.running.context import JobContext

# A mean over fewer subjects than this is off by about a fifth of a standard deviation, or more.
_FEWEST_FOR_A_MEAN = 30
_MOST_FORMULAS = 12
_NO_OUTCOME = "no outcome in their environment to adapt the remedy to"


@dataclass
class Mending:
    """Whatever falls short of what the remedy needs ends up in `warnings` and `marks`."""

    card: ModelCard
    remedy: Remedy
    fitted: FittedRemedy
    marks: Marks
    warnings: list[str]
    context: JobContext
    _lacking: dict[str, list[str]] = field(default_factory=dict)

    def predict(self, rows: Rows, before: Floats | None, outcomes: NewOutcomes | None) -> Floats:
        """`before` is the prediction of the model as it is. Where that is blank, so is this."""
        mended = np.full(Task(self.card.task, self.card.classes).shape(len(rows)), np.nan)
        usable = np.ones(len(rows), dtype=bool)
        if before is not None:
            usable &= ~np.isnan(before.reshape(len(rows), -1)).any(axis=1)
            self._mark("no prediction to mend", np.flatnonzero(~usable), len(rows))
        if not usable.all():
            blank = format_count(int((~usable).sum()), "row")
            self.warnings.append(f"The model has no prediction to mend in {blank}: they are blank.")
        formulas, rows, at = [], self.fitted.reads(Site(rows)).rows, np.flatnonzero(usable)
        for code, among in rows_by_group(rows.environment[at]).items():
            own, name = at[among], rows.environments[code]
            site = Site(self._take(rows, own), None if before is None else before[own])
            if outcomes and not np.isnan((local := outcomes.take(own)).y).all():
                site = replace(site, y=local.y, weight=local.weight)
            adapted = self.fitted.adapt(site)
            mended[own] = adapted.predict(site.rows, site.prediction)
            for reason, which in (self._shortfalls(site, name) | adapted.untreated(site)).items():
                self._mark(reason, own[which], len(rows))
                self._lacking.setdefault(reason, []).append(name)
            if self.remedy.site_needs in ("rows", "outcomes") and (formula := adapted.formula()):
                source = format_count(len(own), "row")
                if self.remedy.site_needs == "outcomes":
                    source = format_count(int(site.known.sum()), "outcome")
                    if site.y is None and self.fitted.knows(site):
                        source = "its outcomes in the audit"
                formulas.append(f'In "{name}", from {source}. {self.card.worded(formula)}')
        self._report(formulas, outcomes.y if outcomes else None)
        return mended

    def _take(self, rows: Rows, at: Ints) -> Rows:
        """As `rows.take(at)`, but a site may have more inputs than fit in memory."""
        if len(at) == len(rows):
            return rows
        x = {name: self.context.spill(values.array.take(at)) for name, values in rows.x.items()}
        own = replace(rows, x=rows.x[[]]).take(at)
        return replace(own, x=pd.DataFrame(x, index=own.x.index, copy=False))

    def _shortfalls(self, site: Site, name: str) -> Marks:
        assert self.card.remedy is not None
        needs, serves, reason = self.remedy.site_needs, self.card.remedy.serves, None
        if serves:
            if name not in serves:
                reason = "an environment that the remedy was not fitted for"
        elif needs == "outcomes" and site.y is None and not self.fitted.knows(site):
            reason = _NO_OUTCOME
        elif needs == "rows" and count_distinct(site.rows.unit) < _FEWEST_FOR_A_MEAN:
            reason = (
                f"under {_FEWEST_FOR_A_MEAN} subjects in their environment to adapt the remedy to"
            )
        return {reason: np.ones(len(site.rows), dtype=bool)} if reason else {}

    def _mark(self, reason: str, rows: Ints, count: int) -> None:
        if len(rows):
            self.marks.setdefault(reason, np.zeros(count, dtype=bool))[rows] = True

    def _report(self, formulas: list[str], y: Floats | None) -> None:
        if y is None and self.card.target and _NO_OUTCOME in self._lacking:
            self.warnings.append(
                "The remedy needs a few outcomes from each new environment, and there is no column "
                f'"{self.card.target.column}". Add it, blank where the outcome is not known. '
                f"{Option('target').as_sentence()}"
            )
        for reason, names in self._lacking.items():
            self.warnings.append(
                f'The remedy "{self.remedy.id}" may not do as the audit measured in '
                f"{format_names(names)}: there are rows with {reason}."
            )
        self.context.notes += formulas[:_MOST_FORMULAS]
        if formulas[_MOST_FORMULAS:]:
            more = format_count(len(formulas) - _MOST_FORMULAS, "more environment")
            self.context.note(f"For the formulas of {more}, predict their rows on their own.")
        if y is not None and (known := int((~np.isnan(y)).sum())):
            self.context.note(
                f"The remedy learned from the outcomes of {format_count(known, 'row')}. Judge its "
                "predictions on other rows."
            )
