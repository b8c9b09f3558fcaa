"""What the analysis of the features gives to the checks that use it."""

from dataclasses import dataclass

from auditor.api.stats import Estimate, Outcome


@dataclass(frozen=True)
class FeatureEffect:
    """How much one covariate's effect on the target changes between environments."""

    feature: str
    change: Estimate
    """In standard deviations of the target, for the environment that differs most clearly. The
    upper bound covers every comparison, and the p-value allows for their number."""
    environment: str | None = None
    """Where it differs from the rest. None if there are only two."""
    of_class: int | None = None
    """For a multiclass target, the class whose odds against the commonest one show the change."""
    copies: tuple[str, ...] = ()
    """If it changes, the features so like it that the change could be theirs."""
    complete: bool = False
    """Whether every environment, class and common value could be compared."""
    outcome: Outcome = "inconclusive"


@dataclass(frozen=True)
class FeatureEffects:
    """One effect for each covariate, in the order of the columns."""

    effects: list[FeatureEffect]
    notes: tuple[str, ...] = ()

    @property
    def unstable(self) -> list[FeatureEffect]:
        """Largest change first."""
        found = [effect for effect in self.effects if effect.outcome == "concern"]
        return sorted(found, key=lambda effect: -effect.change.low)

    @property
    def unstable_covariates(self) -> tuple[str, ...]:
        """Their names, each followed by those of its near copies."""
        return tuple(dict.fromkeys(n for e in self.unstable for n in (e.feature, *e.copies)))
