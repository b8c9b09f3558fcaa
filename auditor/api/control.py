"""What a method that controls for confounders hands to the check `control`.

Arrays have one entry for each of the n rows that the model has just predicted.
"""

from dataclasses import dataclass

from auditor.api.arrays import Floats
from auditor.api.confounder_terms import ConfounderTerms


@dataclass(frozen=True, kw_only=True)
class AdditiveEffects:
    """The parts of g(E[y | x, z]) = intercept + f_X(x) + f_Z(z), where g is `task.link`.

    b(z) is `terms.basis(z)`, with p columns. All that is here was fitted on training rows only.
    """

    terms: ConfounderTerms
    input_effect: Floats
    """(n,) f_X."""
    confounder_effect: Floats
    """(n,) f_Z, a linear function of b(z)."""
    revealed: Floats
    """(n, p), the best prediction of b(z) from the features that f_X is made of."""
    absorbed: Floats | None = None
    """(n, p), the same by least squares with no shrinkage and with the weights dμ/dη, so that the
    rest of b(z) is unrelated to the features. Without it, `revealed` is used."""
    input_freedom: float = 0.0
    """The degrees of freedom of f_X per training subject. Leave it 0 only with few features."""
    term_freedom: Floats | None = None
    """(p,), the same for each column of `revealed`. Without it, `input_freedom` is used."""


@dataclass(frozen=True, kw_only=True)
class ControlRecord:
    """One fit, with and without control. `uncontrolled` alone is enough to compare their scores."""

    uncontrolled: Floats
    """(n,) predictions of a model that differs only in that it ignores the confounders."""
    baseline: str | None = None
    """The id of the method that gives those predictions when it runs alone, if there is one."""
    effects: AdditiveEffects | None = None
    """Needed to estimate each confounder's effect, and the bias that it causes."""
    gradients: Floats | None = None
    """(2, x, y, z), for maps of scans: the mean gradient of the uncontrolled and of the controlled
    f_X with respect to each block of `CoarseGrid.for_maps`."""
