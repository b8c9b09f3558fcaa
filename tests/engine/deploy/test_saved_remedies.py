"""A saved remedy, written to a file and applied to a table, gives what the check scored."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import expit

from auditor.api import FitRequest, InputError, Predictions, Remedy
from auditor.engine.audit.jobs import PrepareJob
from auditor.engine.deploy.deployment import BEFORE, UNLIKE, apply_model
from auditor.engine.deploy.final_model import fit_final_model
from auditor.engine.deploy.saved_models import load_model
from auditor.engine.deploy.saved_score import ModelFile
from auditor.engine.models.fitting import fit_split
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.context import JobContext
from auditor.engine.running.store import stored
from auditor.engine.study import revise
from auditor.engine.study.study_file import starting_study
from auditor.testing import censored_cohort, unequal_sample
from auditor.testing.cohorts import HORIZON
from auditor_plugins.checks.remedies.folds import Folds

REMEDIES = [each.id for each in Registry().all(Remedy)]
INPUTS = ["a", "b", "flaky", "kind"]
ROLES = {
    "target": "sick",
    "environment": "site",
    "holdout": ["D"],
    "covariates": INPUTS,
    "units": "rows",
}
OWN = {"predictions": ["risk"], "scale": ["risk=percent"]}


def hospitals():
    """Site D has more cases and other inputs, and "flaky" changes its sign between the sites."""
    rng, site = np.random.default_rng(0), np.repeat(np.arange(4), 200)
    a, b, flaky, age = rng.normal(size=(4, 800))
    a, kind = a + (site == 3) + 0.5 * age, rng.choice(["p", "q"], 800)
    margin = a + b + (2 - 2 * site.clip(max=2)) * flaky + (kind == "p") + 0.3 * site + 0.5 * age
    frame = pd.DataFrame({"a": a, "b": b, "flaky": flaky, "age": age, "kind": kind}).round(3)
    return frame.assign(
        site=np.array(list("ABCD"))[site],
        sick=np.where(rng.random(800) < expit(margin), "yes", "no"),
        risk=(100 * expit(2 * a + b - 1)).round(2),
    )


@pytest.fixture
def bench(registry, workers, tmp_path):
    class Bench:
        frame = hospitals()
        new = frame[frame["site"] == "D"].drop(columns="sick")

        def study(self, frame=None, **choices):
            (self.frame if frame is None else frame).to_csv(tmp_path / "old.csv", index=False)
            return revise(starting_study([tmp_path / "old.csv"]), ROLES | choices)

        def save(self, frame=None, **choices):
            model = fit_final_model(self.study(frame, **choices), registry, workers)
            (tmp_path / "m.safetensors").write_bytes(model.to_bytes())
            return model

        def apply(self, frame, **choices):
            frame.to_csv(tmp_path / "new.csv", index=False)
            study = revise(starting_study([tmp_path / "new.csv"]), choices)
            return apply_model(load_model(tmp_path / "m.safetensors"), study, registry, workers)

        def folds(self, **choices):
            """As the check has them."""
            context = JobContext(self.study(**choices), registry)
            own = PrepareJob(study=context.study, store=tmp_path / "store").work(context).models
            data, context.splits = stored(tmp_path / "store")
            if own.predictions:
                return Folds.judging(data, own.predictions[0], context), context
            request = FitRequest(choices["methods"][0])
            fits = tuple(fit_split(data, request, split, context) for split in context.splits)
            return Folds.judging(data, Predictions(request, fits), context), context

    return Bench()


def assert_saved_as_scored(bench, remedy, **choices):
    folds, context = bench.folds(**choices)
    plugin = context.create(Remedy, remedy)
    fitted, rows = folds.fit(plugin, lambda training: plugin.fit(training, context))[0]
    [(_, site)] = folds.sites(fitted, rows)
    frame, new = bench.frame, bench.frame.iloc[rows].drop(columns="sick")
    if plugin.site_needs == "retraining":
        # The check scores each half of the site by a fit that has the other half's outcomes.
        frame = frame.assign(sick=frame["sick"].mask(frame.index.isin(rows)))
    if plugin.site_needs == "outcomes":
        new["sick"] = frame["sick"].iloc[rows[:25]]
        site = replace(site, y=np.where(np.arange(len(rows)) < 25, folds.data.y[rows], np.nan))
    scored = fitted.adapt(site).predict(site.rows, site.prediction)
    bench.save(frame, remedy=remedy, **choices)
    applied = bench.apply(new)
    saved = applied.predictions.filter(regex="^prediction").to_numpy().squeeze()
    np.testing.assert_allclose(saved, scored, atol=2e-5)
    assert not applied.warnings
    assert np.abs(scored - folds.own[rows]).mean() > 1e-3


@pytest.mark.parametrize("model", [OWN, {"methods": ["linear"]}], ids=["own", "linear"])
@pytest.mark.parametrize("remedy", REMEDIES)
def test_every_remedy_gives_the_predictions_that_were_scored(bench, remedy, model):
    quick = {"refit": {"backbone": "identity"}}
    assert_saved_as_scored(bench, remedy, confounders=["age"], settings=quick, **model)


def test_so_do_trees_after_a_transform(bench):
    choices = {"transforms": ["combat"], "settings": {"xgboost": {"rounds": 10}}}
    assert_saved_as_scored(bench, "recalibrate-locally", methods=["xgboost"], **choices)


SCORES = {
    "a logit": (lambda p: {"s": np.log(p / (1 - p))}, {"scale": ["s=logit"]}),
    "a score with a code": (lambda p: {"s": (30 * p).round().mask(p.index % 90 == 1, -999)}, {}),
    "signs of per cent": (lambda p: {"s": (100 * p).round(1).astype(str) + "%"}, {}),
    "bands": (
        lambda p: {"s": pd.cut(p, [-1, 0.3, 0.7, 2], labels=["low", "mid", "high"])},
        {"classes": ["low", "mid", "high"]},
    ),
    "classes": (lambda p: {"s": np.where(p > 0.5, "yes", "no")}, {}),
    "a column for each class": (lambda p: {"s_yes": p, "s_no": 1 - p}, {}),
}


@pytest.mark.parametrize(("columns", "choices"), SCORES.values(), ids=SCORES)
def test_a_score_is_read_on_its_scale(bench, columns, choices):
    bench.frame = bench.frame.assign(**columns(bench.frame["risk"].clip(1, 99) / 100))
    choices = choices | {"predictions": ["s"]}
    audited = bench.folds(**choices)[0].own[600:]
    bench.save(remedy="recalibrate", **choices)
    new = bench.frame[600:].filter(regex="^s$|^s_|^a$")
    for rows in (slice(None), slice(1)):
        np.testing.assert_allclose(bench.apply(new[rows]).predictions[BEFORE], audited[rows])


@pytest.mark.parametrize("task", ["multiclass", "ordinal", "continuous"])
def test_other_tasks_take_their_outcomes(bench, task):
    frame, names = bench.frame, ["mild", "moderate", "severe"]
    signal = frame["a"] + frame["b"] + frame["age"]
    frame["sick"] = signal if task == "continuous" else pd.qcut(signal, 3, labels=names)
    choices = {"task": task, "classes": names if task == "ordinal" else []}
    assert_saved_as_scored(bench, "recalibrate-locally", methods=["linear"], **choices)


def test_a_model_file_travels_inside(bench, tmp_path):
    x, y = pd.get_dummies(bench.frame[["a", "b", "kind"]]), bench.frame["sick"] == "yes"
    trees = xgboost.XGBClassifier(n_estimators=5, n_jobs=1).fit(x, y)
    trees.save_model(path := tmp_path / "mine.json")
    choices = {"models": [path], "classes": ["no", "yes"]}
    assert_saved_as_scored(bench, "base-rate", **choices)
    path.unlink()
    one = bench.apply(bench.new[["kind", "b", "a", "site"]][:1])
    assert one.predictions[BEFORE][0] == pytest.approx(trees.predict_proba(x)[600, 1], abs=1e-6)
    assert "under 30 subjects" in one.warnings[0]


def test_the_formula_gives_the_predictions(bench):
    note = bench.save(remedy="recalibrate", **OWN).notes[-1]
    formula, _, legend = note.partition(" = ")[2].partition(", where p is ")
    assert legend == '"risk" / 100.'
    new = bench.new[bench.new["risk"].between(1, 99)]
    typed = pd.eval(formula.replace("ln", "log"), local_dict={"p": new["risk"] / 100})
    np.testing.assert_allclose(
        bench.apply(new[["risk"]]).predictions["prediction"], typed, atol=1e-5
    )


def test_a_score_on_another_scale_is_never_taken_in_silence(bench):
    bench.save(remedy="recalibrate", **OWN)
    assert "between 0 and 1" in bench.apply(bench.new[["risk"]] / 100).warnings[0]
    with pytest.raises(InputError, match="percentages, from 0 to 100"):
        bench.apply(bench.new[["risk"]] * 10)
    with pytest.raises(InputError, match='needs the column "risk"'):
        bench.apply(bench.new[["a"]])


def test_what_new_rows_lack_is_said(bench):
    bench.save(remedy="recalibrate-locally", **OWN)
    bare = bench.apply(bench.new[["risk"]])
    assert 'no column "site"' in bare.warnings[0] and 'no column "sick"' in bare.warnings[1]
    frame = bench.frame[400:].rename(columns={"site": "place", "sick": "result"})
    frame["result"] = frame["result"].where(frame["place"] == "C")
    partly = bench.apply(frame, environment="place", target="result")
    [warning] = partly.warnings
    assert '"D"' in warning and "no outcome" in warning
    marked = partly.predictions[UNLIKE].str.contains("no outcome")
    assert marked.tolist() == [False] * 200 + [True] * 200
    assert any('In "C", from 200 outcomes' in note for note in partly.notes)
    with pytest.raises(InputError, match='outcome "maybe"'):
        bench.apply(bench.new.assign(sick="maybe"))


def test_harmonising_says_what_it_lacks(bench):
    model = bench.save(methods=["linear"], transforms=["combat"], confounders=["age"])
    assert "all of an environment's rows together" in model.notes[-1]
    assert "too small to be harmonised" in bench.apply(bench.new[:5]).warnings[0]
    assert not bench.apply(bench.frame[:1]).warnings
    with pytest.raises(InputError, match='needs the column "age"'):
        bench.apply(bench.new.drop(columns="age"))


def test_binned_and_crossed_environments_keep_their_names(bench):
    roles = {"environment": ["kind", "age"], "bins": "3", "holdout": [], "covariates": ["a", "b"]}
    bench.save(methods=["linear"], transforms=["combat"], **roles)
    whole, few = bench.apply(bench.frame), bench.apply(bench.frame[:2])
    assert not few.warnings
    np.testing.assert_allclose(
        few.predictions["prediction"], whole.predictions["prediction"][:2], atol=1e-6
    )


def test_a_remedy_for_one_site_says_so_elsewhere(bench):
    bench.save(remedy="reweight", **OWN)
    assert "not fitted for" in bench.apply(bench.frame[:50]).warnings[0]


@pytest.mark.parametrize("choices", [{}, {"remedy": "anchor"}])
def test_a_dropped_column_is_not_asked_for(bench, choices):
    model = bench.save(methods=["linear"], transforms=["stable-features"], **choices)
    assert "flaky" not in model.card.covariates
    assert bench.apply(bench.new.drop(columns="flaky")).predictions["prediction"].notna().all()


@pytest.mark.parametrize(
    ("choices", "words"),
    [
        ({"remedy": "refit"}, "tagged as confounders"),
        ({"remedy": "reweight", "holdout": []}, "outcomes blank"),
        ({"remedy": "stable-features", "covariates": ["b", "kind"]}, "nothing to change"),
        ({}, "No remedy is chosen"),
    ],
)
def test_what_cannot_be_saved_is_explained(bench, choices, words):
    with pytest.raises(InputError, match=words):
        bench.save(**OWN, **choices)


def test_a_stored_file_cannot_name_a_place_outside_its_folder():
    for name in ("../m.json", "/m.json", "C:\\m.json", ""):
        with pytest.raises(ValueError, match="not a file in the folder"):
            ModelFile(names=(name,), order=(), settings={}, preparation=None)


def test_a_site_that_it_learned_from_keeps_its_own_recalibration(bench):
    frame = bench.frame.copy()
    frame.loc[(frame["site"] == "A") & (frame.index % 3 > 0), "sick"] = "yes"
    bench.save(frame, remedy="recalibrate-locally", **OWN)
    known = frame[frame["site"] == "A"]
    applied = bench.apply(known.drop(columns="sick"))
    assert applied.warnings == ()
    # The prior pulls it by less than the standard error of 200 outcomes.
    rate = (known["sick"] == "yes").mean()
    assert applied.predictions["prediction"].mean() == pytest.approx(rate, abs=0.03)


COHORT = {"covariates": ["x1", "x2"], "predictions": ["risk"], "holdout": []}
TIMES = COHORT | {"target": "time", "event": "event", "horizon": HORIZON}


def doubled_hazard(rows, censoring):
    """A new site, and the mean of its true risks."""
    new = censored_cohort(rows, (censoring,), (2,), seed=1).assign(site="new")
    return new, (1 - (1 - new["risk"]) ** 2).mean()


def assert_mean_risk(applied, truth, error, weights=None):
    mean = np.average(applied.predictions["prediction"], weights=weights)
    assert mean == pytest.approx(truth, abs=3.5 * error)


def test_local_outcomes_stand_for_the_censored_rows_or_are_refused(bench):
    model = bench.save(censored_cohort(300), remedy="recalibrate-locally", **TIMES)
    assert "censored rows included" in " ".join(model.notes)
    # Among the known outcomes alone, the rate would be 0.2 too high.
    new, truth = doubled_hazard(4000, censoring=0.3)
    applied = bench.apply(new.rename(columns={"event": "died"}), event="died")
    assert_mean_risk(applied, truth, 0.012)
    assert not applied.warnings

    early = new.assign(time=new["time"].clip(upper=2), event=new["event"] * (new["time"] < 2))
    applied = bench.apply(early)
    assert "no outcome from there was used" in applied.warnings[0]
    assert_mean_risk(applied, new["risk"].mean(), 0.02)
    with pytest.raises(InputError, match='need the column "event"'):
        bench.apply(new.drop(columns="event"))
    with pytest.raises(InputError, match="for censored rows too"):
        bench.apply(new.assign(time=new["time"].where(new["event"] == 1)))


def test_local_outcomes_heed_their_weights_and_a_lack_of_those_is_said(bench):
    def one_control_in_four(frame):
        frame = frame.assign(sick=1 * (frame["time"] <= HORIZON)).drop(columns=["time", "event"])
        return unequal_sample(frame, 0.25 + 0.75 * frame["sick"])

    old = one_control_in_four(censored_cohort(600, (0, 0, 0)))
    bench.save(old, remedy="recalibrate-locally", weight="weight", **COHORT)
    new, truth = doubled_hazard(4000, censoring=0)
    new = one_control_in_four(new)
    assert_mean_risk(bench.apply(new), truth, 0.013, new["weight"])
    [warning] = bench.apply(new.drop(columns="weight")).warnings
    assert "simple random sample" in warning
    with pytest.raises(InputError, match="blank beside an outcome, in 1 row"):
        bench.apply(new.assign(weight=new["weight"].mask(new.index == 3)))
