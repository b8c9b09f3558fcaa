"""What the check `control` needs from a refit, beyond its predictions. None of it is saved."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from auditor.api import Arrays, Dataset, Floats
from auditor.api.confounder_terms import ConfounderTerms
from auditor.api.voxel_grid import coarsen, map_factor
from auditor_plugins.methods.refit.ensemble import CrossFit, average
from auditor_plugins.methods.refit.layer import Layer, Readout, link_slope
from auditor_plugins.methods.refit.uncontrolled import UncontrolledModel


@dataclass(frozen=True)
class Evidence:
    """The uncontrolled model on the very same features, and two predictions of b(z) from them.

    `details` holds `terms` as JSON; the degrees of freedom per subject of `revealed`
    (`term_freedom`) and of f_X (`input_freedom`); and, for scans, `gradients` (2, x, y, z) of the
    uncontrolled and the controlled f_X with respect to each voxel of the maps' grid.
    """

    uncontrolled: UncontrolledModel
    revealed: Readout
    absorbed: Readout
    details: Arrays

    @classmethod
    def fit(
        cls,
        crossfit: CrossFit,
        train: Dataset,
        terms: ConfounderTerms,
        controlled: list[Layer],
        fitted: Floats,
    ) -> Self:
        """`controlled` are the refit's layers, and `fitted` (n,) is its prediction of `train`."""
        uncontrolled = UncontrolledModel.fit(crossfit, train)
        basis, slope = terms.basis(train.z), link_slope(fitted, uncontrolled.link)
        layers = list(crossfit.layers(terms.complete(train.z)))
        revealed, freedom = zip(*(layer.reveal(basis[rows]) for rows, layer in layers), strict=True)
        details = {
            "terms": np.array(terms.model_dump_json()),
            "term_freedom": np.mean(freedom, axis=0),
            "input_freedom": np.array(np.mean([layer.freedom for layer in controlled])),
        }
        if train.arrays is not None and len(train.arrays.shape) == 3:
            factor = map_factor(train.arrays.shape)
            block = math.prod(min(side, factor) for side in train.arrays.shape)
            readouts = (uncontrolled.input_effect, average([layer.readout for layer in controlled]))
            gradients = [crossfit.ensemble.gradient(train, readout) for readout in readouts]
            if gradients[0] is not None:
                details["gradients"] = block * coarsen(np.array(gradients, np.float32), factor)
        return cls(
            uncontrolled,
            average(revealed),
            average([layer.absorb(basis[rows], slope[rows]) for rows, layer in layers]),
            details,
        )

    def outputs(self, features: Floats, prediction: Floats) -> Arrays:
        plain = self.uncontrolled.outputs(self.uncontrolled.input_effect(features))
        return {
            "uncontrolled_prediction": plain["prediction"],
            "uncontrolled_effect": plain["input_effect"],
            "link_slope": link_slope(prediction, self.uncontrolled.link),
            "revealed_terms": self.revealed(features),
            "absorbed_terms": self.absorbed(features),
        }
