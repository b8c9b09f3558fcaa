"""Sums each score's influences over fixed groups of units, for comparing one audit with another."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditor.api import FEWEST_SUBJECTS, Dataset, Estimate, Ints, Predictions, count_units
from auditor.api.grouped_scores import GROUP_COUNTS, GroupedScore, GroupedScores
from auditor.api.scorecard import score_predictions, scored_kinds
from auditor.api.thresholds import given_cut
from auditor.engine.models.known_rows import known_only
from auditor.engine.running.context import JobContext
from auditor.engine.running.jobs import StoredJob
from auditor.engine.running.store import stored


@dataclass(frozen=True, kw_only=True)
class GroupScoresJob(StoredJob):
    label: str = "Scoring"
    models: tuple[Predictions, ...]

    def work(self, context: JobContext) -> tuple[GroupedScores, ...]:
        data, _ = stored(self.store)
        models, rows = (known_only(model, data) for model in self.models), data.known()
        return tuple(each for model in models for each in grouped_scores(model, rows))


def grouped_scores(predictions: Predictions, data: Dataset) -> list[GroupedScores]:
    """For each kind of split that has subjects enough."""
    first_rows = pd.Series(data.row).groupby(data.unit).min()
    dealt = pd.util.hash_array(first_rows.to_numpy(np.int64)) % np.uint64(GROUP_COUNTS[0])
    of_unit = np.zeros(data.unit.max() + 1, dtype=int)
    of_unit[first_rows.index] = dealt
    found = []
    for kind in scored_kinds(predictions):
        rows = predictions.rows(kind)
        group = of_unit[data.unit[rows]]
        if not (count := _most_groups(data.subjects[rows], group)):
            continue
        totals = [np.bincount(group % count, each, count) for each in (None, data.y[rows])]
        spelled = " ".join(f"{total:.6g}" for total in np.concatenate(totals))
        scores = {
            name: _by_group(estimate, of_unit % count, count, data.variance_seen)
            for name, estimate in score_predictions(predictions, data, kind).items()
        }
        found.append(
            GroupedScores(
                method=predictions.request.method,
                split=kind,
                rows=len(rows),
                groups=count,
                digest=hashlib.sha256(spelled.encode()).hexdigest()[:16],
                cut=given_cut(data, predictions),
                scores={name: score for name, score in scores.items() if score},
            )
        )
    return found


def _most_groups(subjects: Ints, group: Ints) -> int | None:
    allowed = (
        count
        for count in GROUP_COUNTS
        if count_units(subjects, group % count, count).min() >= FEWEST_SUBJECTS
    )
    return next(allowed, None)


def _by_group(
    estimate: Estimate, of_unit: Ints, count: int, variance_seen: float
) -> GroupedScore | None:
    influence = estimate.influence
    if influence is None or not math.isfinite(estimate.value + influence.standard_error):
        return None
    totals = np.bincount(of_unit[influence.unit], influence.totals, count)
    # Six digits, since two models that are nearly alike differ only in the later ones.
    rounded = (float(f"{total:.6g}") for total in totals / math.sqrt(variance_seen))
    return GroupedScore(value=estimate.value, influences=tuple(rounded), unseen=influence.unseen)
