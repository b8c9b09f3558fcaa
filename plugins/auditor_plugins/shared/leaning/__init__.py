"""Whether a model leans on a confounder, from its predictions and the inputs alone.

The refit here is a cross-fitted ridge in NumPy, so it needs neither torch nor a trained method.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import (
    Context,
    Dataset,
    Ints,
    PredictedRows,
    Predictions,
    Scale,
    assign_folds,
)
from auditor.api.stats import (
    centre_within,
    effective_units,
    gapless,
    sample_units,
    standard_deviation,
    weights_at,
)
from auditor_plugins.shared.leaning.bases import confounder_bases, most_levels, pooled_share
from auditor_plugins.shared.leaning.bias import Leaning as Leaning
from auditor_plugins.shared.leaning.bias import Score
from auditor_plugins.shared.leaning.comparison import FEWEST_OF_A_CLASS, MOST_CLASSES, Comparison
from auditor_plugins.shared.leaning.features import (
    Columns,
    InputColumns,
    held_out_fit,
    layer_components,
    with_curves,
)
from auditor_plugins.shared.leaning.interactions import Factors, environment_column
from auditor_plugins.shared.leaning.revealed import Revealed

Pair = tuple[str, str]
"""A model and a confounder."""

NO_INPUTS = "there are no inputs beside the confounders"
MOST_ROWS, MOST_ROWS_OF_STAND_IN = 20_000, 50_000
"""With more rows, a bias is estimated, and a stand-in trained, on a sample of whole units."""
_FOLDS = 5
_FEWEST_UNITS = 50
_MOST_UNSEEN = 0.1
_MOST_BLANK = 0.02
# Shares of a confounder's remaining variance that a better reader of the inputs might yet explain.
_UNREAD_IN_TABLES, _UNREAD_IN_SCANS = 0.04, 0.3


@dataclass(frozen=True)
class Judged:
    """One model's predictions."""

    scored: PredictedRows
    scale: Scale
    supplied: bool = False
    controlled: bool = False
    """Whether the confounders were controlled for in fitting it."""

    @classmethod
    def of(cls, data: Dataset, predictions: Predictions) -> Self:
        scored = PredictedRows.of(data, predictions)
        return cls(scored, predictions.scale, predictions.supplied, predictions.marginalised)

    def never_saw_vary(self, confounder: str) -> bool:
        """As when the confounder is the site, and each fit was trained on one of two sites."""
        values = self.scored.rows.z[confounder].groupby(self.scored.model)
        return not self.supplied and bool(values.nunique(dropna=False).max() == 1)

    def where_known(self, confounder: str) -> Self:
        """Many blanks would water down whatever the confounder does. A few are one more level."""
        rows = self.scored.rows
        known = rows.z[confounder].notna().to_numpy()
        whole = np.average(known, weights=rows.weight) >= 1 - _MOST_BLANK or not known.any()
        return self if whole else replace(self, scored=self.scored.take(known))


@dataclass(frozen=True)
class Leanings:
    """Estimates how models lean on each confounder. It is the analysis of the check `control`."""

    scans: Columns | None
    """From `scan_components`."""
    inputs: tuple[str, ...]
    """The confounders that are tagged as inputs too."""
    seed: int
    minimum: float
    concurvity: float

    def of(
        self, data: Dataset, models: Mapping[str, Judged], wanted: Collection[Pair] | None = None
    ) -> dict[Pair, Leaning]:
        """For the `wanted` pairs, or all.

        Sites that differ in their inputs and their outcomes can make a sound model seem to lean.
        So a bias is dropped if, with the site as a confounder too, neither of the two shows one.
        """
        wanted = set(product(models, map(str, data.z)) if wanted is None else wanted)
        found = self._of(data, models, wanted)
        suspects = {pair for pair in wanted if found[pair].is_suspect(self.minimum)}
        if not suspects or not (site := next(iter(environment_column(data)), None)):
            return found
        models = {
            name: replace(each, scored=replace(each.scored, rows=_with_site(each.scored.rows)))
            for name, each in models.items()
        }
        again = self._of(_with_site(data), models, suspects | {(m, site) for m, _ in suspects})
        for pair in suspects:
            both = again[pair], again[pair[0], site]
            if all(each.bias(self.minimum)[1].value < self.minimum for each in both):
                found[pair] = replace(again[pair], bound=max(each.bound for each in both))
        return found

    def _of(
        self, data: Dataset, models: Mapping[str, Judged], wanted: set[Pair]
    ) -> dict[Pair, Leaning]:
        """A user's network is judged on its own hidden layer."""
        found = self._from(self.scans, data, models, wanted)
        for name, features in layer_components(data).items():
            judged = {name: models[name]} if name in models else {}
            for pair, own in self._from(features, data, judged, wanted).items():
                # Features that had memorised these rows' outcomes would justify any score.
                bound = found[pair].bound if data.roles.trained_on is None else 0.0
                found[pair] = replace(own, bound=max(own.bound, bound))
        return found

    def _from(
        self,
        features: Columns | None,
        data: Dataset,
        models: Mapping[str, Judged],
        wanted: set[Pair],
    ) -> dict[Pair, Leaning]:
        """Models that scored the same rows share one refit, whichever of them are wanted."""
        alike: dict[bytes, dict[Pair, Judged]] = {}
        for model, name in product(models, map(str, data.z)):
            known = models[model].where_known(name)
            key = known.scored.rows.row.tobytes() + known.scored.model.tobytes()
            alike.setdefault(key, {})[model, name] = known
        found: dict[Pair, Leaning] = {}
        x = InputColumns.of(data, features, self.seed)
        for own in alike.values():
            if pairs := [pair for pair in own if pair in wanted]:
                found |= self._alike(data, x, {m: each for (m, _), each in own.items()}, pairs)
        return found

    def stand_in(self, data: Dataset) -> Judged | None:
        """An ordinary model of all the rows, cross-fitted. None if there are no inputs."""
        kept = sample_units(data.unit, MOST_ROWS_OF_STAND_IN, self.seed, data.task.strata(data.y))
        data = data.take(kept)
        inputs = InputColumns.of(data, None if self.scans is None else self.scans[kept], self.seed)
        if not inputs.width:
            return None
        x = inputs.take(np.arange(len(data)))
        y = np.eye(len(data.classes))[data.y] if data.classes else data.y[:, None] / data.y.std()
        y = y - np.average(y, axis=0, weights=data.weight)
        fold = assign_folds(data.unit, _FOLDS, self.seed, data.task.strata(data.y))
        score = held_out_fit(with_curves(x, [y], data, self.seed), y, fold, data)
        same, score = np.zeros(len(data), dtype=int), score if y.shape[1] > 2 else score[:, -1]
        return Judged(PredictedRows(replace(data, x=data.x[[]]), score, same, same), "score")

    def _alike(
        self, data: Dataset, x: InputColumns, models: dict[str, Judged], pairs: list[Pair]
    ) -> dict[Pair, Leaning]:
        scored = next(iter(models.values())).scored
        rows = scored.rows
        if not x.width:
            return dict.fromkeys(pairs, Leaning({}, NO_INPUTS))
        kept = np.flatnonzero(
            sample_units(rows.unit, MOST_ROWS, self.seed, rows.task.strata(rows.y))
        )
        sample, group = rows.take(kept), scored.model[kept]
        positions = pd.Index(data.row).get_indexer(pd.Index(sample.row))
        given = {name: (each.scored.prediction[kept], each.scale) for name, each in models.items()}
        parts, covered = [], np.zeros(len(sample), dtype=bool)
        for target in Comparison.all_of(sample, given):
            own = target.positions
            if _is_enough(target, compared := sample.take(own)):
                covered[own] = True
                columns = x.take(positions[own])
                parts.append(self._compared(columns, compared, group[own], target, models, pairs))
        if not parts:
            return dict.fromkeys(pairs, Leaning({}, "there are too few independent rows or cases"))
        seen = float(np.average(covered, weights=sample.weight))
        whole = len(rows.classes) <= MOST_CLASSES or seen >= 1 - _MOST_UNSEEN
        return {pair: self._worst([each[pair] for each in parts], whole) for pair in pairs}

    def _compared(
        self,
        x: Columns,
        rows: Dataset,
        group: Ints,
        target: Comparison,
        models: Mapping[str, Judged],
        pairs: list[Pair],
    ) -> dict[Pair, Leaning]:
        group, weights = gapless(group), rows.weight
        levels, every = most_levels(rows), confounder_bases(rows, group)
        basis = {name: columns for name, columns in every.items() if columns.size}
        flat = Leaning({}, "it does not vary among the rows that one model scored")
        found = dict.fromkeys(pairs, flat)
        if not (pairs := [pair for pair in pairs if pair[1] in basis]):
            return found

        outcomes = np.column_stack([target.y, *target.scores.values()])
        outcomes = centre_within(outcomes, group, weights)
        outcomes /= standard_deviation(outcomes, weights) + 1e-9
        # Differences among pooled levels go unseen, so nothing bounds them.
        unseen = {n for n in basis if pooled_share(rows.z[n], levels + 1, weights) > _MOST_UNSEEN}
        groups, factors = np.eye(group.max() + 1)[group], Factors.of(rows, basis)
        # Each interaction is judged as one more confounder, and counts against both of its own.
        joint = factors.between(outcomes[:, 1:], [groups, *basis.values()])
        parents = {" × ".join(pair): pair for pair in joint}
        basis |= {name: joint[pair] for name, pair in parents.items()}
        terms = np.hstack(list(basis.values()))
        fold = assign_folds(rows.unit, _FOLDS, self.seed, rows.task.strata(rows.y))
        features = with_curves(x, [outcomes, terms], rows, self.seed)
        learned = held_out_fit(features, np.hstack([outcomes, terms]), fold, rows)
        del features  # They are the largest thing here.
        ends = np.cumsum([outcomes.shape[1], *(each.shape[1] for each in basis.values())])
        of_outcomes, *signs, _ = np.split(centre_within(learned, group, weights), ends, axis=1)
        unread = _UNREAD_IN_TABLES if self.scans is None else _UNREAD_IN_SCANS
        seen = Revealed(
            target=target,
            unit=rows.unit,
            weights=weights,
            fold=fold,
            groups=groups,
            basis=basis,
            signs=dict(zip(basis, signs, strict=True)),
            ordinary=of_outcomes[:, 0],
            unlearned=math.sqrt(unread + x.shape[1] / effective_units(rows.unit, weights)),
        )
        for at, model in enumerate(target.scores, 1):
            if not (names := [name for its, name in pairs if its == model]):
                continue
            judged = [*names, *(n for n, pair in parents.items() if set(pair) & set(names))]
            may_read = judged if models[model].supplied else self._inputs_among(parents)
            ordinary = not (models[model].supplied or models[model].controlled)
            left = outcomes[:, [at]] - of_outcomes[:, [at]]
            modified = factors.with_inputs(x, left) if set(names) & set(may_read) else {}
            score = Score(seen, model, of_outcomes[:, at], modified)
            leanings = score.leanings(judged, self.concurvity, may_read, ordinary)
            for name in names:
                each = self._with_interactions(name, leanings, parents)
                found[model, name] = replace(each, bound=math.inf) if name in unseen else each
        return found

    def _inputs_among(self, parents: Mapping[str, tuple[str, str]]) -> list[str]:
        """The confounders that are inputs, and the interactions of those."""
        return [*self.inputs, *(n for n, pair in parents.items() if set(pair) & set(self.inputs))]

    def _with_interactions(
        self, name: str, leanings: Mapping[str, Leaning], parents: Mapping[str, tuple[str, str]]
    ) -> Leaning:
        joint = [
            replace(leanings[each], together_with=pair[pair[0] == name])
            for each, pair in parents.items()
            if name in pair
        ]
        if not joint:
            return leanings[name]
        return replace(
            self._worst([leanings[name], *joint], True), justified=leanings[name].justified
        )

    def _worst(self, parts: list[Leaning], whole: bool) -> Leaning:
        """Over pairs of classes, or interactions. Unless they are the `whole`, none is bounded."""

        def gravity(part: Leaning) -> tuple[bool, float]:
            bias = part.bias(self.minimum)[1]
            return (True, -bias.p_value) if bias.value > self.minimum else (False, part.bound)

        worst = max(parts, key=gravity)
        routes = {
            route: replace(each.unpaired(), p_value=min(1.0, len(parts) * each.p_value))
            for route, each in worst.routes.items()
        }
        bound = max(part.bound for part in parts) if whole else math.inf
        return replace(worst, routes=routes, bound=bound, justified=any(p.justified for p in parts))


def note_any_sample(data: Dataset, context: Context) -> None:
    if len(data) > MOST_ROWS:
        context.note(
            f"How far a model leans was estimated on a sample of about {MOST_ROWS:,} rows."
        )


def _with_site(rows: Dataset) -> Dataset:
    return replace(rows, z=rows.z.assign(**environment_column(rows)))


def _is_enough(target: Comparison, rows: Dataset) -> bool:
    if not len(rows) or effective_units(rows.unit, rows.weight) < _FEWEST_UNITS:
        return False
    odd = target.y != np.median(target.y)
    return effective_units(rows.unit[odd], weights_at(rows.weight, odd)) >= FEWEST_OF_A_CLASS
