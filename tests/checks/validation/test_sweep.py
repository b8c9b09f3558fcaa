"""The slider's figures are those of an audit at each threshold, and describe no few subjects."""

from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import null_space
from scipy.special import expit

from auditor.api import FEWEST_SUBJECTS, Fit, FitRequest, Predictions, Section, Split
from auditor.api.requirements import thresholds_after_choosing
from auditor.api.sweeps import SweptRows, disclosable
from auditor.engine.data.disclosure import Gate
from auditor.engine.models.known_rows import narrow
from auditor.testing import censored_cohort, make_context, make_dataset, unequal_sample
from auditor_plugins.checks.validation import Validation
from checks.validation.test_validation import cohort

CRITERIA = ("sensitivity>=0.7", "specificity>=0.5")


def validate(frame, models, **roles):
    """`models` has, by name, the stored predictions and the other fields of `Predictions`."""
    roles = {"target": "y", "environment": "site", "trained_on": "none"} | roles
    data = replace(make_dataset(frame, **roles), supplied=tuple(models))
    context, rows = make_context(), np.arange(len(data))
    context.alpha = 0.005
    for name, (scores, fields) in models.items():
        fit = Fit(Split("id", (), rows[:0], rows), {"prediction": np.asarray(scores, float)}, {})
        request = FitRequest(name)
        context.predictions[request] = Predictions(request, (fit,), supplied=True, **fields)
    return Validation().run(narrow(data, context), context)


def case(name):
    frame = cohort([900, 500, 150, 14], intercepts=[0, 0.7, 0, 0], slopes=[1, 1, 0.2, 1])
    risk, roles = expit(frame.x), {"require": CRITERIA}
    models = {"own": (risk, {})}
    if name == "default criteria":
        roles = {}
    elif name == "percentages":
        models = {"own": (risk, {"written_as": "percent"})}
    elif name == "points, lower is worse":
        models = {"own": ((2 * frame.x).round(), {"scale": "score", "negated": True})}
        roles["threshold"] = (2,)
    elif name == "several models":
        models |= {"timid": (risk / 2, {}), "points": (frame.x, {"scale": "score"})}
    elif name == "a criterion at one threshold":
        roles = {"require": ("sensitivity@0.2>=0.7", "ppv>=0.4"), "threshold": (0.2, 0.5)}
    elif name == "weights":
        frame = unequal_sample(frame, 0.5 + 0.5 * frame.y)
        models, roles["weight"] = {"own": (expit(frame.x), {})}, "weight"
    elif name == "survival":
        frame = censored_cohort(500, hazard_ratios=(1, 1, 2))
        models = {"own": (frame.risk, {})}
        roles |= {"target": "time", "event": "event", "horizon": 5}
    return frame, models, roles


@pytest.mark.parametrize(
    "name",
    [
        "probabilities",
        "default criteria",
        "percentages",
        "points, lower is worse",
        "several models",
        "a criterion at one threshold",
        "weights",
        "survival",
    ],
)
def test_each_stop_shows_what_an_audit_with_that_threshold_says(name):
    frame, models, roles = case(name)
    sweeps = validate(frame, models, **roles).sweeps
    assert [each.method for each in sweeps] == list(models)
    sweep, compared = sweeps[0], 0
    assert len(sweep.thresholds) >= 10
    for at in range(0, len(sweep.thresholds), 2 if name == "probabilities" else 5):
        value = sweep.thresholds[at].value
        chosen = thresholds_after_choosing(value, roles.get("require", ()))
        audit = validate(frame, models, **roles | {"threshold": chosen})
        table = next(block for block in audit.blocks if block.title == "own at each site")
        said = {row[0]: row[1] for row in table.rows}
        own = [m for m in audit.measures if m.method == "own" and m.threshold in (None, value)]
        measures = {(m.name, m.environment): m for m in own}
        for site in sweep.sites:
            verdict = sweep.verdicts[site.verdicts[at]]
            met = measures["meets_criteria", site.environment].value
            assert verdict.outcome == {1: "clear", 0: "concern", None: "inconclusive"}[met]
            assert met is None or verdict.label == said[site.environment]
        for rows in (sweep.together, *sweep.sites):
            for measure, shown in zip(sweep.measures, rows.figures[at], strict=False):
                found, compared = measures[measure.name, rows.environment], compared + 1
                if shown is None:
                    assert found.n < FEWEST_SUBJECTS
                else:
                    assert shown == pytest.approx((found.value, found.low, found.high), rel=1e-5)
    assert compared > 20
    moves = any(len(set(site.verdicts)) > 1 for site in sweep.sites)
    assert moves == (name != "default criteria")


def test_predicted_classes_have_no_slider():
    frame = cohort([300, 300])
    assert validate(frame, {"own": (frame.x > -1, {"scale": "label"})}).sweeps == ()


def test_a_rare_outcome_has_stops_among_its_low_risks():
    frame = cohort([3000, 3000], spread=1.6)
    risk = expit(frame.x - 4)
    frame["y"] = np.random.default_rng(0).binomial(1, risk)
    (sweep,) = validate(frame, {"own": (risk, {})}).sweeps
    assert sweep.together.flagged[0] > 0.75 * len(frame)


@pytest.mark.parametrize("seed", range(8))
def test_no_sum_or_difference_of_the_figures_isolates_a_few_subjects(seed):
    """A set of cells can be worked out if it is a linear combination of the sets that are given."""
    rng, count = np.random.default_rng(seed), 7
    sites = np.repeat(np.arange(4), [90, 50, 25, 8])
    steps = rng.binomial(count, np.array([0.5, 0.35, 0.7, 0.5])[sites])
    kept = disclosable(steps, np.arange(len(sites)), sites, count, (), range(4))
    assert len(kept) >= 3 and any(kept.values())
    cells = pd.DataFrame({"site": sites, "step": steps}).value_counts().reset_index()
    given = [cells.site == site for site in range(4)]
    for at, shown in kept.items():
        given += [cells.step > at, *((cells.step > at) & (cells.site == site) for site in shown)]
    unknown = null_space(np.array(given, dtype=float))
    small = cells.index[cells["count"] < FEWEST_SUBJECTS]
    for size in range(1, FEWEST_SUBJECTS):
        for some in map(list, combinations(small, size)):
            if cells["count"].to_numpy()[some].sum() < FEWEST_SUBJECTS:
                assert np.abs(unknown[some].sum(axis=0)).max() > 1e-9


def test_steps_count_subjects_and_not_their_rows():
    frame = cohort([1200]).drop(columns="site").sort_values("x", ignore_index=True)
    frame["person"] = frame.index // 30
    risk = expit(frame.x)
    section = validate(frame, {"own": (risk, {})}, environment=None, subject="person")
    values = [0, *(each.value for each in section.sweeps[0].thresholds), 1]
    for low, high in pairwise(values):
        assert frame.person[(low <= risk) & (risk < high)].nunique() >= FEWEST_SUBJECTS


def test_the_gate_withholds_a_careless_checks_small_steps():
    frame = cohort([300, 300])
    (sweep,) = validate(frame, {"own": (expit(frame.x), {})}).sweeps
    data = make_dataset(frame, target="y")
    gate = Gate.of(data, [])
    assert gate.section(Section(sweeps=(sweep,)), data).sweeps == (sweep,)
    figures = sweep.together.figures[:4]
    rows = SweptRows(rows=600, flagged=(598, 400, 397, 390), figures=figures)
    parts = {"thresholds": sweep.thresholds[:4], "together": rows, "sites": ()}
    gated = gate.section(Section(sweeps=(sweep.model_copy(update=parts),)), data)
    assert gated.sweeps[0].together.flagged == (None, 400, None, 390)
    assert gated.sweeps[0].together.figures == ((), figures[1], (), figures[3])
