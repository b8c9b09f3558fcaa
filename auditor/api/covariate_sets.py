"""The sets of covariates that a measure's `covariates` can name."""

from typing import Literal

from auditor.api.dataset import Dataset

CovariateSet = Literal["causal", "arguably_causal", "stable"] | None
"""None is all of them."""
SET_LABELS: dict[CovariateSet, str] = {
    "causal": "Causal",
    "arguably_causal": "Arguably causal",
    "stable": "Stable",
    None: "All covariates",
}


def tagged_sets(data: Dataset) -> dict[CovariateSet, tuple[str, ...]]:
    """The nested sets that the user's tiers give, smallest first, in the order of the columns."""
    roles, sets = data.roles, dict[CovariateSet, tuple[str, ...]]()
    if roles.causal:
        sets["causal"] = roles.causal
    if roles.arguably_causal:
        sets["arguably_causal"] = roles.causal + roles.arguably_causal
    return {key: tuple(c for c in data.x.columns if c in names) for key, names in sets.items()}
