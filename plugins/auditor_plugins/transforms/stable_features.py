"""The transform `stable-features`."""

from dataclasses import dataclass, replace

from auditor.api import (
    WITH_SURVIVAL,
    Context,
    Dataset,
    FittedTransform,
    ModelState,
    Needs,
    Rows,
    Transform,
    hookimpl,
)
from auditor_plugins.shared.references import CAUSAL_FEATURES


@dataclass(frozen=True)
class KeptColumns(FittedTransform):
    names: tuple[str, ...]

    def apply(self, rows: Rows) -> Rows:
        return replace(rows, x=rows.x[list(self.names)])

    def columns_needed(self, kept: frozenset[str]) -> frozenset[str]:
        return kept.union(self.names)

    def state(self) -> ModelState:
        return ModelState({"kept": list(self.names)}, {})


class StableFeatures(Transform):
    """Leaves out the covariates whose effect on the target is found to change between the
    training environments."""

    id = "stable-features"
    title = "Stable features"
    needs = Needs(WITH_SURVIVAL, environments=2, covariates=1, weights=True)
    can_save = True
    assumes = "A change that the training environments do not show is not guarded against."
    references = (CAUSAL_FEATURES,)

    def fit(self, train: Dataset, context: Context) -> KeptColumns:
        found = context.analyse("features", train)
        if found is None:
            context.note("Where a fit saw only one environment, stable-features kept every input.")
        unstable = found.unstable_covariates if found else ()
        # A method needs an input, so the steadiest one is always kept.
        return KeptColumns(tuple(c for c in train.x.columns if c not in unstable) or unstable[-1:])

    def restore(self, state: ModelState, context: Context) -> KeptColumns:
        return KeptColumns(tuple(state.description["kept"]))


@hookimpl
def auditor_transforms() -> list[type[Transform]]:
    return [StableFeatures]
