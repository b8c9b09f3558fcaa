"""Chooses the proxies on half of the subjects, and measures them on the other half."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from auditor.api import CheckContext, Dataset, Estimate, Ints, assign_folds
from auditor.api.stats import gapless
from auditor.api.stats.bits import near_normal
from auditor_plugins.checks.features.columns import read_columns
from auditor_plugins.checks.proxies.candidates import Within
from auditor_plugins.checks.proxies.path import Halves, new_environment_error
from auditor_plugins.checks.proxies.ranking import rank_forwards

_MOST_CLASSES = 10


@dataclass(frozen=True)
class Selection:
    chosen: list[str]
    gains: list[Estimate]
    """Bits that each removes, after those before it."""
    total: Estimate
    remaining: list[Estimate]
    """Concept shift before any is added, and after each."""
    errors: list[Estimate]
    """In new environments, at the same steps."""
    no_credit: list[str]
    """Not seen to inform the target within environments, or to remove any more shift."""


def select_proxies(
    data: Dataset, group: Ints, most: int, minimum: float, context: CheckContext
) -> Selection:
    """The covariates tagged causal are in the model from the start."""
    y = data.y if data.classes else near_normal(data.y)
    targets = y[:, None].astype(float)
    if data.task == "multiclass":
        targets = 1.0 * (y[:, None] == np.argsort(-np.bincount(y), kind="stable")[:_MOST_CLASSES])
    rows = Within(targets, gapless(data.environment), gapless(data.unit))
    learn = assign_folds(data.unit, 2, context.seed, group) == 0

    columns = read_columns(data.x)
    base = [c for c in columns if c.name in data.roles.causal and len(c.basis)]
    others = [c for c in columns if c.name not in data.roles.causal]
    given = rows.numbers(base, learn)
    candidates = base + rows.informative(others, given)
    numbers = np.hstack([given, rows.numbers(candidates[len(base) :], learn)])
    order = rank_forwards(numbers[learn], len(base), rows.take(learn), most, minimum)

    x = numbers[:, [*range(len(base)), *order]].astype(np.float32)
    halves = Halves(y, len(data.classes), group, data.unit, learn)
    scores, errors = [], []
    for step in range(len(order) + 1):
        inputs = x[:, : len(base) + step]
        scores.append(halves.concept_scores(inputs))
        errors.append(new_environment_error(inputs, data, ~learn, context))
        context.progress((step + 1) / (len(order) + 1))
    chosen = [candidates[at].name for at in order]
    unranked = {c.name for c in candidates} if len(order) == most else set(chosen)
    return Selection(
        chosen=chosen,
        gains=[halves.mean(before - after) for before, after in pairwise(scores)],
        total=halves.mean(scores[0] - scores[-1]),
        remaining=[halves.remaining(each) for each in scores],
        errors=errors,
        no_credit=[c.name for c in others if c.name not in unranked],
    )
