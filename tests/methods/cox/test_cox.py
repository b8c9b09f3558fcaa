from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp

from auditor.api import Outline
from auditor.engine.audit.plan import default_methods
from auditor.testing import censored_cohort, make_context, make_dataset, run_check
from auditor.testing.in_process import installed_plugins
from auditor_plugins.checks.performance import Performance
from auditor_plugins.methods.cox import Cox, CoxSettings


def cohort(rows=400, seed=0, **options):
    return censored_cohort(rows, (0.1,), seed=seed, **options).drop(columns=["risk", "site"])


def dataset(frame, **roles):
    return make_dataset(frame, target="time", event="event", horizon=5, **roles)


def fit(data, **settings):
    return Cox(CoxSettings(**settings)).fit(data, make_context())


def described(model):
    return pd.DataFrame({k: v for k, v in model.describe().items() if v.ndim})


def plain_cox(x, time, event):
    """For times with no ties."""
    at_risk = time >= time[event, None]

    def loss(beta):
        return (logsumexp(x @ beta * np.ones_like(at_risk), 1, at_risk) - x[event] @ beta).sum()

    return minimize(loss, np.zeros(x.shape[1])).x


@pytest.mark.parametrize(("follow_up", "end"), [("horizon", 5), ("all", np.inf)])
def test_coefficients_are_the_unpenalised_ones_in_the_columns_own_units(follow_up, end):
    frame, rng = cohort(), np.random.default_rng(1)
    level = rng.choice(["a", "b", "c"], len(frame), p=[0.5, 0.3, 0.2])
    frame = frame.assign(x1=70 + 10 * frame["x1"], x3=np.exp(1.5 * frame["x3"]), level=level)
    x = np.column_stack([frame[["x1", "x2", "x3"]], level == "b", level == "c"])
    event = (frame["event"] == 1) & (frame["time"] <= end)
    wanted = plain_cox(x, frame["time"].to_numpy(), event.to_numpy())
    found = described(fit(dataset(frame), follow_up=follow_up))
    assert found["coefficient"].to_numpy() == pytest.approx(wanted, abs=1e-4)
    assert found["comparison"].tolist()[-2:] == ['"b" against "a"', '"c" against "a"']


def test_whole_weights_act_as_repeated_rows_of_one_subject():
    frame = cohort(competing=0.05).assign(id=range(400))
    counts = np.random.default_rng(1).integers(1, 4, len(frame))
    data = dataset(frame.assign(w=counts), weight="w", subject="id")
    models = fit(data), fit(dataset(frame.loc[frame.index.repeat(counts)], subject="id"))
    weighted, repeated = map(described, models)
    # Copies are tied, so Efron's rule moves them by about one part in the rows.
    for name in ("coefficient", "standard_error"):
        assert weighted[name].to_numpy() == pytest.approx(repeated[name].to_numpy(), abs=0.005)
    first, second = (model.predict(data)["prediction"] for model in models)
    assert first == pytest.approx(second, abs=0.005)


def test_a_level_with_no_event_leaves_the_other_coefficients_as_they_were():
    frame = cohort()
    spared = (frame["event"] == 0) & (frame.index < 40)
    data = dataset(frame.assign(level=np.where(spared, "spared", "usual")))
    model = fit(data)
    found, without = described(model), described(fit(dataset(frame[~spared])))
    gaps = (found["coefficient"] - without["coefficient"]) / without["standard_error"]
    assert np.abs(gaps[:3]).max() < 0.1 and np.isnan(found["coefficient"].iloc[3])
    assert 1e-4 < model.predict(data)["prediction"][spared].mean() < 0.05


def test_repeated_columns_change_no_prediction_and_get_no_ratio():
    frame = cohort()
    data = dataset(frame.assign(twice=2 * frame["x1"]))
    model = fit(data)
    assert described(model)["coefficient"].isna().tolist() == [True, False, False, True]
    plain = fit(dataset(frame)).predict(data)["prediction"]
    assert model.predict(data)["prediction"] == pytest.approx(plain, abs=1e-5)


def test_a_wide_table_is_penalised_and_shows_no_intervals():
    frame = cohort(2150)
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(2150, 200))).add_prefix("n")
    data = dataset(frame.join(noise))
    model, test = fit(data.take(np.arange(150))), data.take(np.arange(150, 2150)).known()
    risk = model.predict(test)["prediction"]
    assert 0 < risk.min() <= risk.max() < 1 and described(model)["low"].isna().all()
    assert "ridge penalty" in model.exhibits()[0].caption


@pytest.mark.parametrize("fault", ["leak", "no event", "constant", "one time"])
def test_degenerate_rows_give_finite_risks(fault):
    data = dataset(cohort())
    times = data.follow_up
    data = {
        "leak": replace(data, x=data.x.assign(leak=times.time)),
        "no event": data.take(times.status == 0),
        "constant": replace(data, x=data.x * 0),
        "one time": replace(data, follow_up=replace(times, time=np.ones(len(data)))),
    }[fault]
    model = fit(data)
    risk = model.predict(data)["prediction"]
    assert ((risk >= 0) & (risk <= 1)).all() and risk.max() > 0
    model.exhibits()
    if fault == "leak":
        assert described(model)["low"].isna().all()


def test_the_report_has_the_ratios_of_all_training_rows_and_no_rare_level():
    frame = censored_cohort(300).drop(columns="risk")
    frame["level"] = np.where(frame.index < 3, "rare", np.where(frame.index % 2, "odd", "even"))
    data = dataset(frame, environment="site", holdout=("site 3",))
    blocks = run_check(Performance(), data, ("cox",)).blocks
    [table] = [block for block in blocks if block.title.startswith("Hazard ratios")]
    assert table == fit(data.take(~data.is_held_out)).exhibits()[0]
    assert "600 training rows" in table.caption and len(table.rows) == 4


def test_it_stands_in_for_the_linear_model_by_default():
    study = Outline("survival", covariates=3, confounders=1)
    assert set(default_methods(study, installed_plugins())) == {"cox", "xgboost", "refit"}
    assert "cox" not in default_methods(replace(study, task="binary"), installed_plugins())
