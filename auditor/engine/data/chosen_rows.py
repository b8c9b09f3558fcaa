"""Chooses the rows that can be scored, and counts the others by the reason that they cannot."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditor.api import FEWEST_SUBJECTS, Dataset, Finding, InputError, Ints, Mask, count_units
from auditor.api.follow_up import EVENT
from auditor.engine.data.columns import Column
from auditor.engine.data.quantity_columns import Quantity, check_sites_weighted, unweighted_rows
from auditor.engine.data.short_follow_up import at_short_sites, short_site_findings
from auditor.engine.data.target import Target
from auditor.engine.data.unlabelled import unlabelled_findings, without_outcomes

_FEWEST_ROWS = 20
# Between the shares of cases and of other rows that are left out, and the test's level.
_LARGEST_GAP, _ALPHA = 0.05, 0.001


@dataclass
class ChosenRows:
    """Each mask has an entry for every row of the table."""

    keep: Mask
    unscored: Mask
    """The rows of environments with no usable outcomes, which stay in the audit to be forecast."""
    has_outcome: Mask
    dropped: dict[str, int]
    short: tuple[str, ...] = ()
    """The environments that are unscored for want of follow-up."""
    faults: tuple[Finding, ...] = ()

    def drop(self, reasons: dict[str, Mask]) -> None:
        """A row counts under the first reason that it has. Raises `InputError` if too few stay."""
        for reason, rows in reasons.items():
            self.dropped[reason] = int((self.keep & rows).sum())
            self.keep &= ~rows
        if (count := int(self.keep.sum())) < _FEWEST_ROWS:
            lost = ", ".join(f"{rows:,} ({why})" for why, rows in self.dropped.items() if rows)
            raise InputError(
                f"Only {count} rows can be used, and an audit needs at least {_FEWEST_ROWS}."
                + (f" Left out: {lost}." if lost else "")
            )

    def findings(self, data: Dataset, horizon: float | None) -> list[Finding]:
        """The faults, and one for each environment that is not scored."""
        found = unlabelled_findings(data, self.has_outcome[self.unscored])
        sizes = data.unlabelled.rows_by_environment() if data.unlabelled else {}
        short = short_site_findings({name: sizes[name] for name in self.short}, horizon or 0)
        return [
            *self.faults,
            *short,
            *(each for each in found if each.environment not in self.short),
        ]


def choose_rows(
    target: Target,
    keys: dict[str, Column],
    weights: Quantity | None,
    unit: Ints,
    dropped: dict[str, int],
) -> ChosenRows:
    """`keys` are the columns that no row may lack, by role. `dropped` is the flow so far."""
    labelled = ~np.isnan(target.values)
    chosen = ChosenRows(np.ones_like(labelled), np.zeros_like(labelled), labelled, dict(dropped))
    reasons = dict(target.excluded or {"missing target": ~labelled})
    reasons |= {f"missing {role}": each.values.isna().to_numpy() for role, each in keys.items()}
    chosen.drop(reasons)
    chosen.has_outcome = chosen.keep.copy()
    sites = keys["environment"].values if "environment" in keys else None
    if sites is not None:
        chosen.unscored = without_outcomes(sites, unit, labelled)
    if (times := target.follow_up) is not None:
        stated = (times.status >= 0) & ~chosen.unscored
        event = times.status == EVENT
        chosen.faults += _selective(~labelled[stated], event[stated], "events", target.name)
    if weights is not None:
        if target.classes and len(target.classes) == 2:
            among = chosen.keep & ~chosen.unscored
            blank, case = ~(weights.values[among] >= 0), target.values[among] == 1
            chosen.faults += _selective(
                blank, case, f'rows with "{target.classes[1]}"', weights.name
            )
        chosen.drop(unweighted_rows(weights))
        if sites is not None:
            before = chosen.has_outcome & ~chosen.unscored
            check_sites_weighted(weights.name, sites, before, chosen.keep)
    chosen.drop({"environment with hardly any outcomes": chosen.unscored})
    if target.follow_up is not None:
        codes = np.zeros(len(unit), int) if sites is None else sites.cat.codes.to_numpy(int)
        kept = np.flatnonzero(chosen.keep)
        short = kept[at_short_sites(target.follow_up.take(kept), codes[kept], unit[kept])]
        rows = np.isin(codes, codes[short])
        chosen.drop({"environment with too little follow-up": rows})
        if sites is not None and rows.any():
            rows &= (count_units(unit, codes + 1) >= FEWEST_SUBJECTS)[codes + 1]
            chosen.unscored |= rows
            chosen.short = tuple(map(str, pd.unique(sites[rows])))
    return chosen


def _selective(left_out: Mask, case: Mask, cases: str, column: str) -> tuple[Finding, ...]:
    """A concern if the rows that lack a usable value in `column` are clearly more or less often
    cases. No weights undo that, so every rate is then wrong."""
    if not (left_out.any() and 0 < case.sum() < len(case)):
        return ()
    from scipy import stats

    of_cases, of_others = left_out[case].mean(), left_out[~case].mean()
    table = np.bincount(2 * case + left_out, minlength=4).reshape(2, 2)
    if abs(of_cases - of_others) < _LARGEST_GAP or stats.fisher_exact(table).pvalue > _ALPHA:
        return ()
    way = "low" if of_cases > of_others else "high"
    brief = (
        f'{of_cases:.0%} of the {cases} have no usable "{column}", against {of_others:.0%} of the '
        f"other rows. Without them, the observed risk is too {way}."
    )
    advice = f'Fill in "{column}" for those rows, even roughly, and audit again.'
    finding = Finding(
        code="selective-exclusion",
        outcome="concern",
        feature=column,
        message=brief,
        brief=brief,
        advice=advice,
    )
    return (finding,)
