"""The covariate sets to compare, and the fewest fits that do it."""

from typing import Literal

import numpy as np

from auditor.api import CheckContext, Dataset, FitRequest

SetKey = Literal["causal", "arguably_causal", "stable"] | None
"""A measure's `covariates`. None is all of them."""

SET_NAMES: dict[SetKey, str] = {
    "causal": "Causal",
    "arguably_causal": "Arguably causal",
    "stable": "Stable",
    None: "All covariates",
}


def tagged_sets(data: Dataset) -> dict[SetKey, tuple[str, ...]]:
    """The nested sets that the user's tiers give, in the order of the columns."""
    roles, sets = data.roles, dict[SetKey, tuple[str, ...]]()
    if roles.causal:
        sets["causal"] = roles.causal
    if roles.arguably_causal:
        sets["arguably_causal"] = roles.causal + roles.arguably_causal
    return {key: tuple(c for c in data.x.columns if c in names) for key, names in sets.items()}


def requests_for(method: str, data: Dataset, stable: bool) -> dict[SetKey, FitRequest]:
    """A set that holds every covariate shares the fits of the other checks."""
    requests = {
        key: FitRequest(method, None if len(names) == data.x.shape[1] else names)
        for key, names in tagged_sets(data).items()
    }
    if stable:
        requests["stable"] = FitRequest(method, transforms=("stable-features",))
    return requests | {None: FitRequest(method)}


def trains_on_several(data: Dataset) -> bool:
    """Whether a fit can see two environments, as it must to choose a stable set."""
    return len(data.environments) - (len(data.held_out) or 1) > 1


def has_stable_set(data: Dataset, context: CheckContext) -> bool:
    """Whether it is worth fitting: some covariates, but not all, are unstable in training."""
    if not trains_on_several(data) or data.x.shape[1] < 2:
        return False
    found = context.analysis("features")
    if found and data.held_out:
        found = context.analyse("features", data.take(~np.isin(data.environment, data.held_out)))
    return bool(found) and 0 < len(found.unstable_covariates) < data.x.shape[1]
