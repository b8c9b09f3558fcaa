"""Rows through three years, in which a known change may begin, and the check `trend` on them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import signal, special

from auditor.api import Fit, FitRequest, Predictions, Split
from auditor.engine.data.dependence import alpha_for
from auditor.engine.data.splits import make_splits
from auditor.engine.models.fitting import fit_split
from auditor.testing import make_context, make_dataset
from auditor_plugins.checks.trend import Trend

FIRST, DAYS = pd.Timestamp("2020-01-01"), 1096


def drifting(
    seed, rows=4000, start=0.6, level=0.0, kept=1.0, gradual=False, wander=0.0, spell=20, **more
):
    """`own` is the true model until the share `start` of the time has passed.

    From then on `level` is added to the margin, and only the share `kept` of the inputs' effect is
    left. `wander` is the standard deviation of a part of the margin whose correlation falls by e in
    `spell` days. `more` may give the `task`, the margin's `intercept`, a `case_mix` by which the
    inputs move over the whole time, and `visits` for each subject. With `sites`, rows fall at
    random into "S0", "S1" and so on, and `by_site` multiplies the change at the first of those,
    leaving none at the rest.
    """
    rng = np.random.default_rng(seed)
    day = rng.integers(DAYS, size=rows)
    subject = np.arange(rows) // more.get("visits", 1)
    x, other = rng.normal(size=(2, rows))
    x = x + more.get("case_mix", 0.0) * (day / DAYS - 0.5)
    since = (day / DAYS - start) / (1 - start)
    change = since.clip(0) if gradual else since >= 0
    site = np.random.default_rng([seed, 1]).integers(more.get("sites", 1), size=rows)
    if "by_site" in more:
        change = change * np.r_[more["by_site"], np.zeros(more["sites"])][site]
    alike = np.exp(-1 / spell)
    slow = signal.lfilter([(1 - alike**2) ** 0.5], [1, -alike], rng.normal(size=DAYS + 500))[500:]
    effect, intercept = 1.2 * x + 0.5 * other, more.get("intercept", -1.0)
    margin = intercept + effect * (1 - (1 - kept) * change) + level * change + wander * slow[day]
    if "visits" in more:
        margin += rng.normal(size=rows)[subject]
    task, own = more.get("task", "binary"), intercept + effect
    if task == "binary":
        y, own = (rng.random(rows) < special.expit(margin)).astype(int), special.expit(own)
    elif task == "count":
        y, own = rng.poisson(np.exp(1 + margin / 2)), np.exp(1 + own / 2)
    else:
        y = margin + rng.normal(size=rows)
    date = FIRST + pd.to_timedelta(day, "D")
    frame = pd.DataFrame({"date": date, "x": x, "other": other, "y": y, "own": own})
    if "sites" in more:
        frame["site"] = [f"S{each}" for each in site]
    return frame.assign(patient=subject) if "visits" in more else frame


def day_of(start):
    """The change's first day, in days since 1970."""
    return (FIRST - pd.Timestamp(0)).days + np.ceil(start * DAYS)


def trend(frame, method=None, scale="mean", own=None, alpha=0.05, **roles):
    """Of a method, or else of `own`, which is by default the column of that name."""
    roles = {"target": "y", "time": "date", "trained_on": "none", "ignore": ("own",)} | roles
    if "patient" in frame:
        roles["subject"] = "patient"
    data, context, request = (
        make_dataset(frame, **roles),
        make_context(),
        FitRequest(method or "own"),
    )
    context.alpha = alpha_for(data, alpha)
    if method:
        fits = [fit_split(data, request, split, context) for split in make_splits(data, 0).splits]
    else:
        data, values = (
            replace(data, supplied=("own",)),
            np.asarray(frame.own if own is None else own),
        )
        sides = {"ood": np.flatnonzero(data.is_held_out), "id": np.flatnonzero(~data.is_held_out)}
        fits = [
            Fit(Split(kind, data.held_out, rows[:0], rows), {"prediction": values[rows]}, {})
            for kind, rows in sides.items()
            if len(rows)
        ]
    context.predictions[request] = Predictions(request, tuple(fits), not method, scale)
    return Trend().run(data, context)
