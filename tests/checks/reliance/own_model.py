"""Runs a check on the predictions of a model that the user already has."""

from dataclasses import replace

import numpy as np

from auditor.api import Fit, FitRequest, Predictions, Split
from auditor.testing import make_context, make_dataset


def audit(check, frame, scores, scale="mean", **roles):
    """The model is named "own", and the target is `y`."""
    data = replace(make_dataset(frame, target="y", **roles), supplied=("own",))
    held, scores = np.isin(data.environment, data.held_out), np.asarray(scores, dtype=float)
    sides = {"ood": np.flatnonzero(held), "id": np.flatnonzero(~held)}
    fits = tuple(
        Fit(Split(kind, data.held_out, rows[:0], rows), {"prediction": scores[rows]}, {})
        for kind, rows in sides.items()
        if len(rows)
    )
    context, request = make_context(), FitRequest("own")
    context.predictions[request] = Predictions(request, fits, supplied=True, scale=scale)
    return check.run(data, context).declaring(check.concerns)


def concerns(section, key):
    return [getattr(each, key) for each in section.findings if each.outcome == "concern"]
