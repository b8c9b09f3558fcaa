"""Runs a check on the predictions of a model that the user already has, and bounds its noise."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from auditor.api import Fit, FitRequest, Predictions, Split
from auditor.api.stats import Z_95
from auditor.testing import make_context, make_dataset


def audit(check, frame, scores, scale="mean", **roles):
    """The model is named "own", and the target is `y`."""
    data = replace(make_dataset(frame, target="y", **roles), supplied=("own",))
    held, scores = data.is_held_out, np.asarray(scores, dtype=float)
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


def most_alarms(trials):
    """A test at the 5% level fires more often than this in under one run in a thousand."""
    return stats.binom.ppf(0.999, trials, 0.05)


def is_near(found, truth, bias=0.0):
    """Within four of its own standard errors and a known `bias`, and precise enough to tell."""
    error = (found.high - found.low) / (2 * Z_95)
    return found.value == pytest.approx(truth, abs=4 * error + bias) and 4 * error < truth
