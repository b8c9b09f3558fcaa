"""The rows that a remedy learns from and is scored on, and its loss in each of them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from auditor.api import (
    CheckContext,
    Dataset,
    FittedRemedy,
    Floats,
    Ints,
    Mask,
    Predictions,
    Remedy,
    Site,
    Split,
    SplitKind,
    Training,
    assign_folds,
    count_distinct,
)
from auditor.api.stats import (
    FEWEST_UNITS,
    effective_units,
    relative_weights,
    sample_units,
    weights_at,
)
from auditor_plugins.shared.recalibration import Recalibration

Fitter = Callable[[Training], FittedRemedy | None]

WHOLE_ENVIRONMENT = 100
"""From this many rows on, or their weighted equivalent, all environments count alike."""
MOST_TAUGHT, MOST_SCORED = 200_000, 100_000
"""The rows of one split that a trial learns from and scores. Beyond, it samples whole units."""
_ENOUGH_OF_A_CLASS = 1000
# Where environments are scored in parts, a further part takes a further fit of every remedy.
_ENOUGH_ROWS_OF_A_GROUP = 10_000
_ENOUGH_ROWS_AT_HOME, _MOST_FITS_AT_HOME = 2000, 3
_PAIRS_OF_DRAWS, _MOST_PAIRS_AT_A_SITE = 60, 15
_PAIRS_OF_HALVES = 5


@dataclass(frozen=True)
class Losses:
    """With an entry for each row of the data, which is NaN where the row was not scored."""

    loss: Floats
    prediction: Floats
    """Also NaN where it depends on which outcomes were drawn."""
    unseen: Floats
    """(environments,): the standard error that the rows which a site supplies add to its mean."""

    @classmethod
    def blank(cls, data: Dataset) -> "Losses":
        prediction = np.full(data.task.shape(len(data)), np.nan)
        return cls(np.full(len(data), np.nan), prediction, np.zeros(len(data.environments)))

    def joined(self, other: "Losses") -> "Losses":
        """With those of other rows."""
        loss, prediction = (
            np.fmax(self.loss, other.loss),
            np.fmax(self.prediction, other.prediction),
        )
        return Losses(loss, prediction, np.maximum(self.unseen, other.unseen))

    def record(self, data: Dataset, rows: Ints, prediction: Floats) -> None:
        if prediction.shape != data.task.shape(len(rows)) or not np.isfinite(prediction).all():
            raise ValueError(f"It must give finite values of shape {data.task.shape(len(rows))}.")
        if data.classes and not (prediction.min() >= 0 and prediction.max() <= 1 + 1e-6):
            raise ValueError("It must give probabilities.")
        self.prediction[rows], self.loss[rows] = (
            prediction,
            data.task.loss(data.y[rows], prediction),
        )


@dataclass(frozen=True, eq=False)
class Folds:
    """The audit's splits of one kind, for one model."""

    data: Dataset
    model: Predictions
    kind: SplitKind
    splits: tuple[Split, ...]
    transforms: tuple[str, ...]
    seed: int

    @classmethod
    def judging(cls, data: Dataset, model: Predictions, context: CheckContext) -> "Folds":
        """Those that leave out environments, or with no environment those of cross-validation."""
        left_out: list[Split] = []
        for split in (each for each in context.splits if each.kind == "ood"):
            scored = sum(len(s.test) for s in left_out if s.left_out == split.left_out)
            left_out += [split] if scored < _ENOUGH_ROWS_OF_A_GROUP else []
        if left_out:
            return cls.of(data, model, "ood", left_out, context)
        return cls.of(data, model, "id", context.splits, context)

    @classmethod
    def at_home(cls, data: Dataset, model: Predictions, context: CheckContext) -> "Folds":
        """A few that score the training environments, from as many different models as can be."""
        every = cls.of(data, model, "id", [s for s in context.splits if s.kind == "id"], context)
        inside = every.splits
        turns = [
            sum(s.left_out == one.left_out for s in inside[:k]) for k, one in enumerate(inside)
        ]
        chosen: list[Split] = []
        for at in np.argsort(turns, kind="stable")[:_MOST_FITS_AT_HOME]:
            if sum(len(each.test) for each in chosen) < _ENOUGH_ROWS_AT_HOME:
                chosen.append(inside[at])
        return replace(every, splits=tuple(chosen))

    @classmethod
    def of(
        cls,
        data: Dataset,
        model: Predictions,
        kind: SplitKind,
        splits: Sequence[Split],
        context: CheckContext,
    ) -> "Folds":
        """Without the rows that have no prediction, and the splits that are then too small."""
        every = cls(data, model, kind, (), context.transforms, context.seed)
        predicted, usable = has_values(every.own), []
        for split in splits:
            taught = split.train[has_values(model.by_row(data, "id", _unseen(split))[split.train])]
            units = effective_units(data.unit[taught], weights_at(data.weight, taught))
            if predicted[split.test].any() and units >= FEWEST_UNITS:
                usable.append(replace(split, test=split.test[predicted[split.test]]))
        return replace(every, splits=tuple(usable))

    def sampled(self) -> "Folds":
        """With a bounded number of rows in each split. Itself, if none has too many."""
        data = self.data
        # The second commonest class must keep enough rows to learn from.
        rarity = len(data) / np.sort(np.bincount(data.y))[-2:][0].clip(1) if data.classes else 0

        def sample(rows: Ints, most: int, strata: Ints | None = None) -> Ints:
            most = max(most, int(_ENOUGH_OF_A_CLASS * rarity))
            return rows[sample_units(data.unit[rows], most, self.seed, strata)]

        splits = tuple(
            replace(
                each,
                train=sample(each.train, MOST_TAUGHT),
                test=sample(each.test, MOST_SCORED, data.environment[each.test]),
            )
            for each in self.splits
        )
        before, after = (sum(len(s.train) + len(s.test) for s in e) for e in (self.splits, splits))
        return self if after == before else replace(self, splits=splits)

    @cached_property
    def own(self) -> Floats:
        """The model's predictions as they are."""
        return self.model.by_row(self.data, self.kind)

    def training(self, split: Split, more: Ints | None = None) -> Training:
        rows = split.train if more is None else np.union1d(split.train, more)
        return Training.of(self.data, self.model, rows, self.transforms, _unseen(split))

    @cached_property
    def weights(self) -> Floats:
        """For a mean over environments, so that the largest does not speak for a new site.

        Only a small one counts less, in proportion to its effective size.
        """
        data, scored = self.data, np.concatenate([split.test for split in self.splits])
        own = relative_weights(data.weight, len(data))
        totals, squares = (
            np.bincount(data.environment[scored], each, len(data.environments)).clip(1e-100)
            for each in (own[scored], own[scored] ** 2)
        )
        scale = (totals**2 / squares).clip(max=WHOLE_ENVIRONMENT) / totals
        return np.asarray(own * scale[data.environment])

    @cached_property
    def baseline(self) -> Losses:
        """A plain score or a class has no loss, so it is first read through one logistic curve."""
        found = Losses.blank(self.data)
        for split in self.splits:
            own = self.own[split.test]
            if self.model.scale != "mean":
                own = Recalibration.over_sites(self.training(split)).predict(self.data, own)
            found.record(self.data, split.test, own)
        return found

    def of_predictions(self, prediction: Floats) -> Losses:
        """For a prediction in each row of the data."""
        found = Losses.blank(self.data)
        for split in self.splits:
            found.record(self.data, split.test, prediction[split.test])
        return found

    def fit(self, remedy: Remedy, fitter: Fitter) -> list[tuple[FittedRemedy | None, Ints]]:
        """Each fit, with the rows that it is scored on."""
        fits = []
        for split in self.splits:
            site = self.data.take(split.test).without_target() if remedy.fits_to_site else None
            if remedy.site_needs != "retraining":
                fits.append((fitter(replace(self.training(split), site=site)), split.test))
                continue
            test = split.test
            if (time := self.data.time) is not None and np.ptp(time[test]):
                late = time[test] > min(np.median(time[test]), np.unique(time[test])[-2])
                early = ~np.isin(self.data.unit[test], self.data.unit[test[late]])
                training = self.training(split, test[early])
                fits.append((fitter(replace(training, site=site)), test[late]))
                continue
            half = assign_folds(self.data.unit[test], 2, self.seed, self.data.environment[test])
            # Each half takes a fit of its own, and one large half is enough.
            for number in np.unique(half)[: 1 if len(test) >= _ENOUGH_ROWS_OF_A_GROUP else 2]:
                training = self.training(split, test[half != number])
                fits.append((fitter(replace(training, site=site)), test[half == number]))
        return fits

    def score(
        self, remedy: Remedy, fits: list[tuple[FittedRemedy | None, Ints]], outcomes: Sequence[int]
    ) -> list[Losses]:
        """For each number of `outcomes` that a site supplies, if the remedy needs any."""
        found = [Losses.blank(self.data) for _ in outcomes]
        sites = count_distinct(self.data.environment[has_values(self.baseline.loss)])
        pairs = min(_MOST_PAIRS_AT_A_SITE, math.ceil(_PAIRS_OF_DRAWS / sites))
        for fitted, rows in fits:
            if fitted is None:
                for each in found:
                    each.record(self.data, rows, self.baseline.prediction[rows])
            elif remedy.site_needs == "outcomes":
                for at, site in self.sites(fitted, rows):
                    self._draw_outcomes(
                        fitted, site, at, dict(zip(outcomes, found, strict=True)), pairs
                    )
            else:
                adapts = type(fitted).adapt is not FittedRemedy.adapt
                for at, site in self.sites(fitted, rows, apart=adapts):
                    prediction = fitted.adapt(site).predict(site.rows, site.prediction)
                    found[0].record(self.data, at, np.asarray(prediction, dtype=float))
                    # A model that is trained for a site, or on it, has nothing left to learn there.
                    learns = remedy.site_needs == "rows" and not remedy.fits_to_site
                    if adapts or (learns and self.kind == "ood"):
                        luck = self._luck_of_adapting(fitted, site, at, found[0].loss[at])
                        np.maximum(found[0].unseen, luck, out=found[0].unseen)
        return found

    def _luck_of_adapting(self, fitted: FittedRemedy, site: Site, at: Ints, loss: Floats) -> Floats:
        """The error of each environment's mean `loss`, from which rows the remedy was adapted to.

        Adapted to half of the rows, their loss moves by about as much (half-sample replication).
        That takes in the bias of adapting to few rows, as well as the noise.
        """
        data, count = self.data, len(self.data.environments)
        _, unit = np.unique(site.rows.unit, return_inverse=True)
        if not unit.any():
            return np.zeros(count)
        rng, moves = np.random.default_rng([self.seed, at[0]]), []
        firsts = [rng.permutation(unit.max() + 1)[unit] % 2 == 0 for _ in range(_PAIRS_OF_HALVES)]
        masks = [own for first in firsts for own in (first, ~first)]
        halves = [_part_of(site, own) for own in masks]
        for own, half, adapted in zip(masks, halves, fitted.adapt_each(halves), strict=True):
            moved = data.task.loss(data.y[at[own]], adapted.predict(half.rows, half.prediction))
            weights = relative_weights(half.weight, len(half.rows))
            sums, totals = (
                np.bincount(half.rows.environment, each, count)
                for each in (weights * (moved - loss[own]), weights)
            )
            moves.append(sums / totals.clip(1e-100))
        return np.asarray(np.sqrt(np.mean(np.square(moves), axis=0)))

    def sites(
        self, fitted: FittedRemedy, rows: Ints, apart: bool = True
    ) -> Iterator[tuple[Ints, Site]]:
        """Each environment's rows, or all at once, with only what a saved model would be given."""
        data = self.data
        whole = fitted.reads(Site(data.without_target(), self.own))
        rows = rows[np.argsort(apart * data.environment[rows], kind="stable")]
        ends = np.flatnonzero(apart * np.diff(data.environment[rows])) + 1
        for at in np.split(rows, ends) if len(rows) else ():
            yield at, _part_of(whole, at)

    def _draw_outcomes(
        self, fitted: FittedRemedy, site: Site, at: Ints, found: dict[int, Losses], pairs: int
    ) -> None:
        """Each row's mean loss over the draws in which its outcome is not among those supplied.

        A site gives whole units, and at most half of them. Two draws come from the opposite ends of
        one order, so every row is scored. With a time column it gives its earliest, and no row
        that is earlier than one of those is scored.
        """
        y, code = self.data.y[at], self.data.environment[at[0]]
        _, unit, sizes = np.unique(site.rows.unit, return_inverse=True, return_counts=True)
        rng = np.random.default_rng([self.seed, code])
        forwards = [rng.permutation(len(sizes)) for _ in range(pairs)]
        orders = [order[::way] for order in forwards for way in (1, -1)]
        time = None if self.data.time is None else self.data.time[at]
        if time is not None:
            last = pd.Series(time).groupby(unit).max().to_numpy()
            orders = [order[np.argsort(last[order], kind="stable")] for order in orders]
        turns = np.empty((len(orders), len(sizes)), dtype=int)
        np.put_along_axis(turns, np.array(orders), np.arange(len(sizes)), axis=1)
        turns = turns[:, unit]
        done: dict[int, Losses] = {}
        for wanted, into in found.items():
            count = min(round(wanted / sizes.mean()) or min(wanted, 1), len(sizes) // 2)
            if count in done:
                into.loss[at], into.unseen[code] = done[count].loss[at], done[count].unseen[code]
                continue
            known = turns[: None if count else 1] < count
            scored = ~known
            if time is not None:
                scored &= time >= np.where(known, time, -np.inf).max(axis=1, keepdims=True)
            draws = [Site(site.rows, site.prediction, own) for own in np.where(known, y, np.nan)]
            losses = np.array(
                [
                    self.data.task.loss(y, adapted.predict(site.rows, site.prediction))
                    for adapted in fitted.adapt_each(draws)
                ]
            )
            times = scored.sum(axis=0)
            into.loss[at] = losses.sum(axis=0, where=scored) / np.where(times, times, np.nan)
            # The draws are few, and all come from these rows (Hoeffding's bound for the latter).
            share = 1 / len(known) + count / len(sizes)
            into.unseen[code] = np.average(losses, 1, site.weight).std() * math.sqrt(share)
            done[count] = into


def _part_of(site: Site, rows: Ints | Mask) -> Site:
    return Site(site.rows.take(rows), None if site.prediction is None else site.prediction[rows])


def _unseen(split: Split) -> tuple[int, ...] | None:
    """Only models that never saw the scored environments may make the predictions to learn from."""
    return split.left_out if split.kind == "ood" else None


def has_values(values: Floats) -> Mask:
    return np.asarray(~np.isnan(values if values.ndim == 1 else values[:, 0]))
