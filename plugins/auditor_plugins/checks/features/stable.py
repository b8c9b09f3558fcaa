"""The stable set: the covariates whose effect is not found to change between environments."""

from auditor.api import Dataset
from auditor_plugins.checks.features.outliers import tame_target
from auditor_plugins.checks.features.settings import FeaturesSettings

# About the share of an audit's 5% that the check `features` spends on the same tests.
_ALPHA = 0.003


def unstable_covariates(data: Dataset) -> tuple[str, ...]:
    """Largest change first, each with its near copies. Empty for one environment."""
    if data.environment.min() == data.environment.max():
        return ()
    from auditor_plugins.checks.features.effects import find_effects

    found = find_effects(tame_target(data)[0], FeaturesSettings().minimum, _ALPHA, seed=0)
    return tuple(dict.fromkeys(n for each in found.unstable for n in (each.feature, *each.copies)))


def stable_covariates(train: Dataset) -> tuple[str, ...]:
    """For `FitRequest.select`. A method needs an input, so the steadiest one is always kept."""
    unstable = unstable_covariates(train)
    return tuple(name for name in train.x.columns if name not in unstable) or unstable[-1:]
