"""The prediction for a population in which the confounders are unrelated to the target.

Where the target causes the inputs, as age shapes a scan, f_Z is no effect. It is what the
confounders foretell of the target in this sample, and f_X is shrunk towards that. Averaging f_Z
away then leaves predictions that spread too little. What holds in any population is the reverse
regression, of held-out scores s on the target and the confounders:

    s = a y + Cᵀ b(z) + e

With y unrelated to z, Var s = a aᵀ Var y + Cᵀ Var b C + Var e, and the best linear predictor of y
has the weights (Var s)⁻¹ a Var y. s holds two ridge layers with one penalty, with and without
control. They differ by a sign of the confounders alone, which cancels what the first still shows.
"""

from collections.abc import Sequence

import numpy as np

from auditor.api import Dataset, Floats
from auditor_plugins.methods.refit.confounders import Basis, weights_of
from auditor_plugins.methods.refit.ensemble import CrossFit, average
from auditor_plugins.methods.refit.family import Family
from auditor_plugins.shared.last_layer.layer import Layer, Readout


def balanced_readout(
    crossfit: CrossFit, layers: Sequence[Layer], z: Basis, train: Dataset
) -> Readout:
    """`layers` are the refit's, one for each member."""
    family, basis, complete = Family.of(train), z.values, z.complete
    targets, scores, readouts = family.targets(train), np.full((len(train), 2), np.nan), []
    for column, own in enumerate((basis, basis[:, :0])):
        members = []
        for layer, (rows, each) in zip(layers, crossfit.layers(complete), strict=True):
            readout, scores[rows, column] = each.ridge(
                layer.ridge_penalty, own[rows], targets[rows], family.link
            )
            members.append(readout)
        readouts.append(crossfit.centred(average(members)))
    known = np.isfinite(scores).all(axis=1)
    weights = _weights(scores[known], train.y[known], basis[known], weights_of(train, known))
    both = Readout.beside(readouts)
    mean = np.average(train.y, weights=train.weight)
    return Readout(both.weights @ weights[:, None], both.offset @ weights[:, None] + mean)


def _weights(scores: Floats, y: Floats, basis: Floats, row_weights: Floats) -> Floats:
    """(k,), for held-out `scores` (n, k) of rows with the target `y` and b(z) `basis` (n, p)."""
    # Once centred and scaled by the weights' roots, plain sums of products are weighted ones.
    centred = (each - row_weights @ each / len(each) for each in (scores, y, basis))
    scores, y, basis = ((each.T * np.sqrt(row_weights)).T for each in centred)
    y_scale = float(np.sqrt(np.mean(y**2))) or 1.0
    design = np.column_stack([y / y_scale, basis])
    coefficients, _, rank, _ = np.linalg.lstsq(design, scores, rcond=1e-6)
    slopes, of_confounders = coefficients[0], basis @ coefficients[1:]
    errors = scores - design @ coefficients
    variance = np.outer(slopes, slopes) + of_confounders.T @ of_confounders / len(y)
    variance += errors.T @ errors / max(1, len(y) - 1 - rank)
    return np.asarray(np.linalg.lstsq(variance, slopes * y_scale, rcond=1e-6)[0])
