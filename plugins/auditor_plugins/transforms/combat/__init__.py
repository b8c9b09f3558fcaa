"""The transform `combat`."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field

from auditor.api import (
    FEWEST_SUBJECTS,
    WITH_SURVIVAL,
    ConfounderTerms,
    Context,
    Dataset,
    FittedTransform,
    Floats,
    InputError,
    Ints,
    Mask,
    ModelState,
    Needs,
    Option,
    Record,
    Rows,
    Settings,
    Transform,
    format_names,
    hookimpl,
)
from auditor.api.pipeline import batches_of
from auditor.api.stats import is_category, relative_weights
from auditor_plugins.transforms.combat.estimation import Features, Harmoniser

# With fewer, a column is a flag or a code. Moving it would give each site values of its own.
_FEWEST_VALUES = 5
_MOST_KNOTS = 5


class CombatSettings(Settings):
    preserve: tuple[str, ...] | None = Field(
        default=None,
        description="Columns whose effects on the inputs are real, and are kept, such as age. "
        "Left empty, they are the confounders.",
        json_schema_extra={"names": "column"},
    )
    shape: Literal["spline", "linear"] = Field(
        default="spline", description="The form of a preserved number's effect."
    )
    fewest_rows: int = Field(
        default=10,
        ge=FEWEST_SUBJECTS,
        description="An environment with fewer rows than this is left as it is.",
    )


class Layout(Record):
    """What is harmonised, and where."""

    columns: tuple[str, ...]
    preserved: ConfounderTerms
    usual_terms: tuple[float, ...]
    """The training rows' mean of each term, which stands in where a preserved column is blank."""
    sites: tuple[str, ...]
    fewest_rows: int

    def terms(self, rows: Rows) -> Floats:
        """(rows, terms) of the preserved columns, centred."""
        own = replace(rows, x=_columns(rows, tuple(self.preserved.columns)), z=rows.z[[]])
        terms, start = np.empty((len(rows), len(self.usual_terms))), 0
        for batch in batches_of(own):
            terms[start : start + len(batch)] = self.preserved.basis(batch.x) - self.usual_terms
            start += len(batch)
        return np.nan_to_num(terms, copy=False)

    def site(self, rows: Rows) -> Ints:
        """Each row's position in `sites`, or -1."""
        return pd.Index(self.sites).get_indexer(pd.Index(rows.environments))[rows.environment]

    def features(self, rows: Rows) -> dict[str, Features]:
        """Columns and voxels are harmonised apart, each with priors of their own."""
        found = {}
        weights = relative_weights(rows.weight, len(rows))
        if self.columns:
            table = rows.x[list(self.columns)]
            found["columns"] = Features(
                lambda at: table.take(at).to_numpy(float), table.shape[1], weights, are_voxels=False
            )
        if (scans := rows.arrays) is not None:
            count = int(np.prod(scans.shape))
            found["voxels"] = Features(
                lambda at: scans.read(at).reshape(-1, count), count, weights, are_voxels=True
            )
        return found


@dataclass(frozen=True)
class _HarmonisedScans:
    """Harmonises each batch of scans as it is read."""

    harmoniser: Harmoniser
    terms: Floats
    site: Ints

    def __call__(self, scans: Floats, at: Ints) -> Floats:
        flat = scans.reshape(len(scans), -1)
        return self.harmoniser.harmonise(flat, self.terms[at], self.site[at]).reshape(scans.shape)


@dataclass(frozen=True)
class Harmonised(FittedTransform):
    layout: Layout
    parts: dict[str, Harmoniser]
    """By the keys of `Layout.features`."""

    def adapted_to(self, rows: Rows) -> Self:
        layout = self.layout
        new = {
            name: own
            for name, own in _rows_by_site(rows).items()
            if name not in layout.sites and len(own) >= layout.fewest_rows
        }
        if not new:
            return self
        features, terms, sites = layout.features(rows), layout.terms(rows), list(new.values())
        parts = {
            name: part.with_sites(features[name], terms, sites, layout.fewest_rows)
            for name, part in self.parts.items()
        }
        return type(self)(layout.model_copy(update={"sites": (*layout.sites, *new)}), parts)

    def apply(self, rows: Rows) -> Rows:
        fitted = self.adapted_to(rows)
        terms, site = fitted.layout.terms(rows), fitted.layout.site(rows)
        if table := fitted.parts.get("columns"):
            names = list(self.layout.columns)
            values = table.harmonise(rows.x[names].to_numpy(dtype=float, copy=True), terms, site)
            both = [rows.x.drop(columns=names), pd.DataFrame(values, rows.x.index, names)]
            rows = replace(rows, x=pd.concat(both, axis=1)[rows.x.columns])
        if (voxels := fitted.parts.get("voxels")) and rows.arrays is not None:
            rows = replace(rows, arrays=rows.arrays.changed(_HarmonisedScans(voxels, terms, site)))
        return rows

    def untreated(self, rows: Rows) -> dict[str, Mask]:
        fitted, fewest = self.adapted_to(rows), self.layout.fewest_rows
        site = fitted.layout.site(rows)
        found = {f"an environment too small to be harmonised (under {fewest} rows)": site < 0}
        if table := fitted.parts.get("columns"):
            left = np.isnan(table.location) & (table.deviation > 0)
            some = np.flatnonzero(left.any(axis=0))
            left, known = left[:, some], rows.x[[self.layout.columns[at] for at in some]].notna()
            rare = "a column that has too few values in its environment to be harmonised"
            found[rare] = (site >= 0) & (left[site] & known.to_numpy(bool)).any(axis=1)
        return {reason: which for reason, which in found.items() if which.any()}

    def columns_needed(self, kept: frozenset[str]) -> frozenset[str]:
        # A new site's priors come from all of the columns.
        return kept.union(self.layout.columns, self.layout.preserved.columns)

    def state(self) -> ModelState:
        parts = {name: ModelState({}, vars(part)) for name, part in self.parts.items()}
        return ModelState.joined({"layout": self.layout.model_dump(mode="json")}, parts)


class Combat(Transform):
    """Removes each environment's own offset and gain from every numeric column and voxel. A new
    environment's are learned from its rows, with no outcomes."""

    id = "combat"
    title = "ComBat harmonisation"
    needs = Needs(WITH_SURVIVAL, environments=2, weights=True)
    learns_from_target = False
    by_environment = True
    can_save = True
    how = (
        "Each environment's location and scale in each numeric column or voxel are estimated "
        "beside the preserved columns' effects, pulled together by empirical Bayes, and removed. "
        "Those of a new environment come from its own rows, with those effects held fixed. The "
        "target is never read. Rows count by their sampling weights, at a new environment too."
    )
    assumes = (
        "Apart from the preserved columns, the environments have the same kind of subjects. A "
        "real difference between their subjects is removed too."
    )
    references = (
        'Johnson, Li and Rabinovic, "Adjusting batch effects in microarray expression data using '
        'empirical Bayes methods".',
    )
    settings: CombatSettings

    def fit(self, train: Dataset, context: Context) -> Harmonised:
        own, preserved = self.settings, self._preserved(train)
        sites = {
            name: rows
            for name, rows in _rows_by_site(train).items()
            if len(rows) >= own.fewest_rows
            and len(np.unique(train.subjects[rows])) >= FEWEST_SUBJECTS
        }
        columns = tuple(
            str(name)
            for name, values in train.x.items()
            if name not in preserved and not is_category(values)
            if values.nunique() >= _FEWEST_VALUES
        )
        knots = _MOST_KNOTS if own.shape == "spline" else None
        terms = ConfounderTerms.fit(_columns(train, preserved), knots)
        if unused := [name for name in preserved if name not in terms.columns]:
            context.note(f"Too few rows have {format_names(unused)} for ComBat to keep its effect.")
        layout = Layout(
            columns=columns if sites else (),
            preserved=terms,
            usual_terms=tuple(terms.mean(_columns(train, preserved), train.weight)),
            sites=tuple(sites),
            fewest_rows=own.fewest_rows,
        )
        problem = layout.terms(train), list(sites.values()), train.subjects, own.fewest_rows
        features = layout.features(train) if sites else {}
        if not features:
            reason = f"no input is a number with {_FEWEST_VALUES} or more different values"
            if not sites:
                reason = f"no training environment has {own.fewest_rows} rows"
            context.note(f"ComBat changed nothing where {reason}.")
        return Harmonised(layout, {k: Harmoniser.fit(f, *problem) for k, f in features.items()})

    def restore(self, state: ModelState, context: Context) -> Harmonised:
        saved = state.description
        parts = {name: Harmoniser(**state.part(name).tensors) for name in saved["parts"]}
        return Harmonised(Layout(**saved["layout"]), parts)

    def _preserved(self, train: Dataset) -> tuple[str, ...]:
        named, inputs = self.settings.preserve, (*train.z.columns, *train.x.columns)
        if named is None:
            return tuple(train.z.columns)
        if train.roles.target in named:
            raise InputError(
                f'ComBat cannot preserve the target "{train.roles.target}": that would write each '
                "row's outcome into its inputs. Preserve columns that new rows will have.",
                Option("combat.preserve"),
            )
        if unknown := [name for name in named if name not in (*inputs, *train.roles.inputs)]:
            raise InputError(
                f"ComBat cannot preserve {format_names(unknown)}, which is neither a covariate "
                "nor a confounder.",
                Option("combat.preserve"),
            )
        # A check may ask for a fit from fewer covariates.
        return tuple(name for name in dict.fromkeys(named) if name in inputs)


def _columns(rows: Rows, names: tuple[str, ...]) -> pd.DataFrame:
    found = {name: (rows.z if name in rows.z else rows.x)[name].array for name in names}
    return pd.DataFrame(found, index=pd.RangeIndex(len(rows)))


def _rows_by_site(rows: Rows) -> dict[str, Ints]:
    codes = np.unique(rows.environment)
    return {rows.environments[code]: np.flatnonzero(rows.environment == code) for code in codes}


@hookimpl
def auditor_transforms() -> list[type[Transform]]:
    return [Combat]
