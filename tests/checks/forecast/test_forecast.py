"""The check `forecast`, against outcomes that it was not shown."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score

from auditor.api import Roles, Task
from auditor.engine.audit.jobs import section_of
from auditor.engine.audit.run import run_audit
from auditor.engine.data.loading import from_frame
from auditor.engine.models.user_models import gather
from auditor.engine.study import Study
from auditor.testing import make_context, make_dataset, run_check
from auditor_plugins.checks.forecast import Forecast
from auditor_plugins.checks.forecast.cases import Cases
from auditor_plugins.checks.forecast.outcomes import Possible, _three_points
from auditor_plugins.checks.forecast.scores import Scoring, expected_scores

ROLES = {"target": "y", "environment": "site"}


def table(rows=1500, sites="AN", share=0.2, seed=0):
    """The model has no skill in the ward "b", which holds `share` of the new site N, and 20% of
    the others. `truth` has the outcomes that `y` hides."""
    rng = np.random.default_rng(seed)
    site = np.repeat(list(sites), rows)
    x = rng.normal(size=(len(site), 2))
    in_b = rng.random(len(site)) < np.where(site == "N", share, 0.2)
    truth = (rng.random(len(site)) < expit(2 * x[:, 0] * ~in_b)).astype(float)
    columns = {"site": site, "x": x[:, 0], "w": x[:, 1], "ward": np.where(in_b, "b", "a")}
    return pd.DataFrame(columns).assign(risk=expit(2 * x[:, 0]), truth=truth)


def hidden(frame):
    return frame.drop(columns="truth").assign(y=frame.truth.mask(frame.site == "N"))


def forecast(frame, weight=None, **roles):
    frame, roles = hidden(frame), {"predictions": ["risk"], "trained_on": "none"} | ROLES | roles
    data, context = make_dataset(frame, **roles), make_context(roles=Roles(**roles))
    found = gather(from_frame(frame), data, {}, context).predictions
    context.predictions = {each.request: each for each in found}
    return section_of(Forecast(), replace(data, weight=weight), context)


def measure(section, name):
    [found] = (each for each in section.measures if each.name == name)
    return found


def holds(section, name, truth):
    """Within the interval stretched to 99.99%, so that any seed passes."""
    found = measure(section, name)
    return 2 * found.low - found.value <= truth <= 2 * found.high - found.value


def new_auc(frame):
    return roc_auc_score(*frame.query("site == 'N'")[["truth", "risk"]].T.to_numpy())


def test_expected_auc_and_its_luck_match_drawn_outcomes():
    rng, rows, draws = np.random.default_rng(0), 600, 400
    score = rng.normal(size=rows).round(1)
    chance = expit(score + rng.normal(size=rows))
    drawn = rng.random((draws, rows)) < chance
    wins = (np.sign(score[:, None] - score) + 1) / 2
    aucs = ((drawn @ wins) * ~drawn).sum(axis=1) / drawn.sum(axis=1) / (~drawn).sum(axis=1)
    cases = Cases(np.arange(rows), score, np.zeros(rows, int), np.arange(rows), np.ones(rows))
    possible = Possible(np.tile([0, 1], (rows, 1)), np.c_[1 - chance, chance], 0.0, rows)
    found = expected_scores(cases, possible, Scoring(Task("binary", ("0", "1")), "score"))["auc"]
    assert found.value == pytest.approx(aucs.mean(), abs=4 * aucs.std() / draws**0.5 + 1 / rows)
    assert found.from_outcomes == pytest.approx(aucs.var(), rel=4 * (2 / draws) ** 0.5)


def test_three_points_have_the_first_four_moments():
    errors = np.random.default_rng(0).exponential(size=500)
    values, chances = _three_points(errors, np.ones(500))
    z = (errors - errors.mean()) / errors.std()
    for power in range(5):
        assert chances @ values**power == pytest.approx((z**power).mean(), abs=1e-9)


def test_a_drop_is_forecast_where_the_scores_alone_show_none():
    frame = table(rows=4000, share=0.8)
    section = forecast(frame)
    [finding] = section.findings
    assert (finding.outcome, finding.environment, finding.method) == ("concern", "N", "risk")
    assert "an assumption" in finding.message
    blind = forecast(frame[["site", "risk", "truth"]])
    assert "predictions alone" in blind.summary
    own, its = (abs(measure(s, "estimated_auc").value - new_auc(frame)) for s in (section, blind))
    assert own < its / 2


def test_a_site_like_the_others_is_no_concern_and_never_clear():
    frame = table(sites="ABCN", rows=600)
    section = forecast(frame)
    [finding] = section.findings
    assert finding.outcome == "inconclusive" and "in 3 environments" in finding.message
    assert holds(section, "estimated_auc", new_auc(frame))


def test_sites_whose_relation_differs_widen_the_interval():
    frame = table(sites="ABCDN", rows=1000)
    rng, poor = np.random.default_rng(1), frame.site.isin(["A", "C"])
    varied = frame.assign(truth=frame.truth.mask(poor, rng.random(len(frame)) < 0.5).astype(float))
    alike, unlike = (measure(forecast(each), "estimated_auc") for each in (frame, varied))
    assert unlike.high - unlike.low > 2 * (alike.high - alike.low)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda rows: rows.assign(w=rows.w + 6), '"w"'),
        (lambda rows: rows.assign(w=np.nan), '"w"'),
        (lambda rows: rows.assign(ward="c"), '"ward"'),
        (lambda rows: rows.assign(twin=-rows.twin), "inputs or predictions"),
    ],
)
def test_rows_outside_the_labelled_ones_cannot_be_told(change, named):
    frame = table(rows=800)
    frame["twin"] = frame.x + 0.1 * np.random.default_rng(1).normal(size=len(frame))
    section = forecast(pd.concat([frame[:800], change(frame[800:])]))
    [finding] = section.findings
    assert finding.outcome == "inconclusive"
    assert "cannot tell" in finding.brief and named in finding.brief
    assert (measure(section, "estimated_auc").low, measure(section, "estimated_auc").high) == (0, 1)


def test_few_rows_and_many_columns_are_not_outside_by_chance():
    frame = table(rows=60)
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(120, 80))).add_prefix("noise")
    assert "cannot tell" not in forecast(frame.join(noise)).findings[0].brief


def test_scores_labels_and_thresholds():
    frame = table(rows=1000, share=0.5)
    new = frame[frame.site == "N"]
    plain = forecast(frame.assign(risk=100 * frame.x), scale=["risk=score"])
    assert holds(plain, "estimated_auc", new_auc(frame))
    labels = forecast(frame.assign(risk=(frame.x > 0).astype(int)))
    assert holds(labels, "estimated_accuracy", ((new.x > 0) == new.truth).mean())
    cautious = forecast(frame, threshold=[0.99])
    assert holds(cautious, "estimated_accuracy", ((new.risk >= 0.99) == new.truth).mean())
    assert measure(cautious, "estimated_accuracy").threshold == 0.99


def test_several_classes():
    frame, rng = table(rows=1000), np.random.default_rng(1)
    frame.loc[frame.site == "N", ["x", "w"]] *= 0.3
    chances = softmax(2 * np.c_[frame.x, frame.w, 0 * frame.x], axis=1)
    frame["truth"] = (rng.random((len(frame), 1)) > chances.cumsum(axis=1)).sum(axis=1)
    frame[["risk_0", "risk_1", "risk_2"]] = chances
    section = forecast(frame.drop(columns="risk"), task="multiclass")
    truth = roc_auc_score(frame.truth[1000:], chances[1000:], multi_class="ovr")
    assert holds(section, "estimated_auc", truth) and section.findings[0].outcome == "concern"


@pytest.mark.parametrize("size", [1, 1e12])
def test_squared_error_follows_the_noise_and_the_bias(size):
    frame = table(rows=3000, share=0.8)
    noise = np.random.default_rng(1).normal(size=len(frame))
    truth = 2 * frame.x + np.where(frame.ward == "b", 1 + 2 * noise, noise / 2)
    section = forecast(frame.assign(truth=size * truth, risk=size * 2 * frame.x))
    expected = size**2 * (0.8 * 5 + 0.2 / 4)
    # The ward has 600 labelled rows, and its squared errors a relative spread of about √2.
    assert measure(section, "estimated_mse").value == pytest.approx(expected, rel=4 / 300**0.5)
    assert section.findings[0].outcome == "concern"


def test_weights_undo_a_sample_drawn_by_outcome():
    frame = table(rows=4000)
    frame["truth"] *= np.random.default_rng(1).random(len(frame)) < 0.3
    kept = frame[(frame.site == "N") | (frame.truth == 1) | (frame.index % 5 == 0)]
    weight = np.where(kept.truth[kept.site == "A"] == 1, 1.0, 5.0)
    section = forecast(kept, weight / weight.mean())
    truth = frame.query("site == 'N'").eval("(risk > 0.5) == truth").mean()
    assert measure(section, "estimated_accuracy").value == pytest.approx(truth, abs=4 / 4000**0.5)


def test_copies_of_a_subject_do_not_narrow_the_interval():
    frame = table(rows=150).assign(patient=lambda rows: rows.index)
    once, often = (
        measure(
            forecast(pd.concat([frame] * times, ignore_index=True), subject="patient"),
            "estimated_auc",
        )
        for times in (1, 8)
    )
    assert often.high - often.low > 0.75 * (once.high - once.low)


def test_what_cannot_be_forecast_is_said():
    frame = table(rows=300)
    blank = forecast(frame.assign(risk=frame.risk.mask(frame.site == "N")))
    assert "blank there" in blank.findings[0].message
    rare = forecast(frame.assign(truth=(frame.x > frame.x[:300].nlargest(4).min()) * 1.0))
    assert "too few" in rare.findings[0].message and not rare.measures
    assert "flatter" in forecast(frame, trained_on="training").findings[0].brief


def test_a_trained_method():
    frame = table(sites="ABN", rows=800).drop(columns="risk")
    section = run_check(Forecast(), make_dataset(hidden(frame), **ROLES), ("linear",))
    assert holds(section, "estimated_auc", new_auc(frame.assign(risk=frame.x)))


def test_transfer_is_not_clear_beside_a_site_without_outcomes(registry, workers):
    roles = Roles(**ROLES, predictions=["risk"], trained_on="none")
    study, frame = Study(roles=roles, checks=("forecast",)), hidden(table(rows=300))
    report = run_audit(study, registry, workers, table=from_frame(frame)).report
    [answer] = (each for each in report.answers if each.question == "transfer")
    assert answer.outcome == "inconclusive" and "can only be forecast" in answer.message


@pytest.mark.parametrize("offset", [0, 1])
def test_predictions_that_have_shifted_are_mentioned_though_the_ranking_is_kept(offset):
    frame = table()
    frame["risk"] = expit(2 * frame.x + offset * (frame.site == "N"))
    [found] = forecast(frame).findings
    mean = frame.risk[frame.site == "N"].mean()
    assert (f"have shifted, to a mean of {mean:.3f}" in found.brief) == bool(offset)
