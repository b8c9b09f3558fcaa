"""What a method hands to checks beyond its predictions: its control, and its gradients in scans.

n is the number of rows that the model has just predicted.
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
    """(n,) f_X. With more than two classes g is the softmax, and this is (n, classes)."""
    confounder_effect: Floats
    """f_Z, a linear function of b(z), in the shape of f_X."""
    revealed: Floats
    """(n, p), the best prediction of b(z) from the features that f_X is made of."""
    absorbed: Floats | None = None
    """(n, p), the same by least squares with no shrinkage and with the weights dμ/dη, times any
    sampling weights, so that the rest of b(z) is unrelated to the features. Without it, `revealed`
    is used."""
    input_freedom: float = 0.0
    """The degrees of freedom of f_X per training subject. Leave it 0 only with few features."""
    term_freedom: Floats | None = None
    """(p,), the same for each column of `revealed`. Without it, `input_freedom` is used."""
    slope: Floats | None = None
    """(n,) dμ/dη, for a numeric target whose g is not `task.link`."""
    scale: str | None = None
    """The unit of the effects under such a g, for a sentence."""


@dataclass(frozen=True, kw_only=True)
class ControlRecord:
    """One fit, with and without control. `uncontrolled` alone is enough to compare their scores."""

    uncontrolled: Floats
    """(n,) predictions of a model that differs only in that it ignores the confounders."""
    baseline: str | None = None
    """The id of the method that gives those predictions when it runs alone, if there is one."""
    effects: AdditiveEffects | None = None
    """Needed to estimate each confounder's effect, and the bias that it causes."""
    averaged: Floats | None = None
    """Its predictions with f_Z averaged out, if the output `marginalised` is something else."""


@dataclass(frozen=True, kw_only=True)
class Gradients:
    """Mean gradients in each voxel, for maps. Each is (outputs, *shape of a scan), with an output
    for each of more than two classes, and otherwise one."""

    score: Floats
    """Of the model's score, f_X."""
    removed: Floats | None = None
    """Of what the confounders' effect adds to the score of the same model without control."""
    scale: str | None = None
    """The unit of the score, if it is not `task.link_unit`."""
