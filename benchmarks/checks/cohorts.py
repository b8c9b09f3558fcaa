"""Censored or weighted samples whose `risk` is right, and checks' sections about that risk."""

from dataclasses import replace

import numpy as np

from auditor.api import Fit, FitRequest, Predictions, Split
from auditor.engine.audit.jobs import section_of
from auditor.engine.models.known_rows import narrow
from auditor.testing import censored_cohort, make_context, make_dataset, unequal_sample
from auditor.testing.cohorts import HORIZON

TIMED = {"target": "time", "event": "event", "horizon": HORIZON}
WEIGHTED = {"target": "y", "weight": "weight"}
_COMMON = {"environment": "site", "covariates": ("x1", "x2", "x3"), "trained_on": "none"}


def uncensored(rows, seed, **options):
    """Three sites, with `y` for the event by the horizon."""
    frame = censored_cohort(rows, (0, 0, 0), seed=seed, **options)
    y = (frame["time"] <= HORIZON) & (frame["event"] == 1)
    return frame.drop(columns=["time", "event"]).assign(y=y.astype(int))


def one_control_in_four(frame, seed):
    return unequal_sample(frame, 0.25 + 0.75 * frame["y"], seed + 10**6)


def uneven(frame, seed):
    """Chances that vary with the site, an input, the outcome and luck, from about 2% to 100%."""
    luck = np.random.default_rng([seed, 2]).normal(size=len(frame))
    logs = 0.5 * luck + 0.4 * frame["x1"] - 1.5 + 0.5 * (frame["site"] == "site 1")
    logs += frame["y"] * np.where(frame["site"] == "site 3", 0.7, -0.2)
    return unequal_sample(frame, np.exp(logs).clip(0.02, 1), seed + 10**6)


def supplied(frame, scale="mean", **roles):
    """The dataset, and a function from a check and its alpha to its section about `risk`."""
    data = replace(make_dataset(frame, **_COMMON | roles), supplied=("risk",))
    rows, request = np.arange(len(data)), FitRequest("risk")
    fit = Fit(
        Split("id", (), rows[:0], rows), {"prediction": frame["risk"].to_numpy()[data.row]}, {}
    )

    def section(check, alpha=0.05):
        context = make_context()
        context.alpha = alpha
        context.predictions[request] = Predictions(request, (fit,), supplied=True, scale=scale)
        return section_of(check, narrow(data, context), context)

    return data, section
