"""Which class and which scale an output is read as, and the outputs that are not scored."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import expit, softmax

from auditor.api import InputError, ModelOutput, Option, Table
from auditor.engine.models.supplied import OutputReader
from auditor.testing import make_dataset
from sample_tables import clinic

P = {"predictions": ("p",)}


def three_classes(names=("home", "icu", "ward"), rows=400):
    """A frame, and good probabilities in the order of `names`."""
    rng = np.random.default_rng(0)
    chances = softmax(2 * rng.normal(size=(rows, len(names))), axis=1)
    codes = (chances.cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1)
    return pd.DataFrame({"x": rng.normal(size=rows), "sick": np.array(names)[codes]}), chances


def read(frame, output, **roles):
    reader = OutputReader(make_dataset(frame, target="sick", **roles), Table(frame))
    predictions = reader.read("m", output)
    return predictions and predictions.output("id", "prediction"), reader.findings


def refusal(call, *arguments, **keywords):
    with pytest.raises(InputError) as caught:
        call(*arguments, **keywords)
    return caught.value


def test_unnamed_classes_that_libraries_sort_otherwise_are_asked_for():
    frame, chances = three_classes(("AD", "MCI", "control"))
    error = refusal(read, frame, ModelOutput(chances))
    assert error.option == Option("classes", ("AD", "control", "MCI"), ordered=True)
    assert '"AD", "MCI" and "control"' in error.message
    ours = chances[:, [0, 2, 1]]
    stated, _ = read(frame, ModelOutput(chances), classes=("AD", "MCI", "control"))
    named, _ = read(frame, ModelOutput(chances, ("AD", "MCI", "control")))
    documented, _ = read(frame, ModelOutput(ours))
    assert np.allclose([stated, named, documented], ours)
    assert "once" in refusal(read, frame, ModelOutput(chances), classes=("AD", "MCI")).message


def test_names_that_are_only_codes_are_not_taken_for_the_levels():
    frame, chances = three_classes((1, 2, 3))
    assert read(frame, ModelOutput(chances, ("0", "1", "2")))[0] == pytest.approx(chances)
    assert refusal(read, frame, ModelOutput(chances, ("a", "b", "c"))).option.key == "classes"


def test_a_column_of_0_and_1_is_about_the_positive_class_unless_those_are_levels(scored):
    frame = clinic().assign(p=lambda f: f.sick)
    in_words = frame.assign(sick=frame.sick.map({1: "no", 0: "yes"}))
    assert (scored(in_words, positive=("no",), **P) == frame.p).all()
    assert (scored(frame, positive=("0",), **P) == 1 - frame.p).all()


def test_the_positive_class_need_not_be_a_files_last(scored, tmp_path):
    frame = clinic().assign(sick=lambda f: f.sick.map({1: "died", 0: "survived"}))
    model = xgboost.XGBClassifier(n_estimators=5).fit(frame[["x"]], frame.sick == "survived")
    model.save_model(path := tmp_path / "m.json")
    assert refusal(scored, frame, path, positive=("died",)).option.key == "classes"
    got = scored(frame, path, positive=("died",), classes=("died", "survived"))
    assert got == pytest.approx(model.predict_proba(frame[["x"]])[:, 0], abs=1e-6)


def test_named_classes_that_fit_another_order_are_not_scored():
    frame, chances = three_classes()
    got, [finding] = read(frame, ModelOutput(chances, ("icu", "home", "ward")))
    assert got is None and finding.code == "reversed-prediction" and "ward" not in finding.message


def test_a_reversed_column_is_set_aside_unless_its_scale_was_stated(gathered):
    frame = clinic().assign(p=lambda f: expit(-f.x))
    aside, stated = gathered(frame, **P), gathered(frame, scale={"p": "probability"}, **P)
    assert not aside.predictions and len(stated.predictions) == 1
    for [finding] in (aside.findings, stated.findings):
        assert (finding.code, finding.outcome) == ("reversed-prediction", "concern")
        assert finding.method == finding.feature == "p"
    assert not gathered(frame, positive=("0",), **P).findings
    assert not gathered(frame, classes=("1", "0"), **P).findings
    assert gathered(frame.assign(p=-frame.x), target="x", **P).findings


def test_useless_models_are_seldom_called_reversed_even_with_repeated_subjects():
    rng, accused = np.random.default_rng(0), 0
    subject = np.repeat(np.arange(40), 10)
    frame = pd.DataFrame({"id": subject, "sick": subject % 2, "x": rng.normal(size=400)})
    reader = OutputReader(make_dataset(frame, target="sick", subject="id"), Table(frame))
    for _ in range(200):
        accused += reader.read("m", ModelOutput(rng.random(40)[subject])) is None
    # At 0.5% each, five or more would happen in one run of 300.
    assert accused < 5


@pytest.mark.parametrize("holdout", [(), ("B",)])
def test_a_model_that_reverses_at_one_large_site_is_left_to_the_checks(gathered, holdout):
    frame = clinic(800, sites="ABBB")
    frame["p"] = expit(np.where(frame.site == "B", -2, 2) * frame.x)
    found = gathered(frame, environment="site", holdout=holdout, **P)
    assert found.predictions and not found.findings


def test_predictions_far_from_the_targets_range_are_refused(gathered):
    frame = clinic().assign(sick=lambda f: 60 + 10 * f.x)
    for wrong in (frame.x, 1000 * frame.sick, 3000 * frame.x):
        assert "far outside" in refusal(gathered, frame.assign(p=wrong), **P).message
    assert gathered(frame.assign(p=frame.x), scale={"p": "score"}, **P).predictions
    assert gathered(frame.assign(p=frame.sick + 15), **P).predictions
    broken_at_b = frame.assign(p=frame.sick + 500 * (frame.site == "B"))
    assert gathered(broken_at_b, environment="site", **P).predictions


def test_percentages_and_logits_become_probabilities(scored):
    frame = clinic()
    risk = expit(frame.x).round(3).to_numpy()
    signed = [f"{100 * each:.1f}%" for each in risk]
    mixed = np.where(frame.site == "A", signed, risk.astype(str))
    for column, scale in ((signed, {}), (mixed, {}), (100 * risk, {"p": "percent"})):
        assert scored(frame.assign(p=column), scale=scale, **P) == pytest.approx(risk)
    logits = frame.assign(p=frame.x)
    assert scored(logits, scale={"p": "logit"}, **P) == pytest.approx(expit(frame.x).to_numpy())
    assert refusal(scored, logits, scale={"p": "percent"}, **P).option.about == "p"
    assert "no prediction" in refusal(scored, logits, scale={"q": "logit"}, **P).message


def test_class_columns_in_per_cent_or_with_a_class_that_no_row_has(scored):
    frame, chances = three_classes(("home", "icu", "ward", "other"))
    frame[["p_home", "p_icu", "p_ward", "p_other"]] = chances
    kept = frame.sick != "other"
    assert scored(frame[kept], **P) == pytest.approx(chances[kept, :3])
    ours = chances[:, [0, 1, 3, 2]]
    in_percent = frame.assign(**100 * frame.filter(like="p_"), p_max=chances.max(axis=1))
    assert scored(in_percent, **P) == pytest.approx(ours)
    short = frame[kept].drop(columns="p_other")
    assert refusal(scored, short, **P).option.key == "scale"
    assert scored(short, scale={"p": "probability"}, **P).sum(axis=1) == pytest.approx(1)


def test_a_predicted_class_that_no_row_has_is_an_error_and_a_misspelling_is_refused(scored):
    frame, _ = three_classes()
    frame["p"] = frame.sick.mask(frame.index < 40, "other")
    truth = np.unique(frame.sick, return_inverse=True)[1]
    assert (scored(frame, **P).argmax(axis=1) == truth).mean() == 0.9
    renamed = frame.assign(p=frame.sick.replace("icu", "intensive care"))
    assert "Spell its classes" in refusal(scored, renamed, **P).message


def test_risk_bands_are_ranked_once_their_order_is_given(scored):
    frame = clinic()
    bands = ("low", "medium", "high")
    rank = pd.qcut(frame.x, 3, labels=False)
    frame["p"] = np.array(bands)[rank]
    option = refusal(scored, frame, **P).option
    assert option.ordered and set(option.choices) == set(bands)
    assert scored(frame, classes=bands, **P) == pytest.approx(rank.to_numpy())
    declared = frame.assign(p=pd.qcut(frame.x, 3, labels=["<5%", "5-10%", ">10%"]))
    assert scored(declared, **P) == pytest.approx(rank.to_numpy())
    assert "--categorical" not in str(refusal(scored, frame, target="x", **P))


@pytest.mark.parametrize(
    ("target", "code", "rows"),
    [("sick", -9999, 12), ("sick", 999, 1), ("sick", -1, 1), ("sick", 9, 200), ("x", -9999, 5)],
)
def test_a_placeholder_is_a_concern_and_is_not_scored(gathered, target, code, rows):
    frame = clinic().assign(p=lambda f: expit(f.x))
    assert not gathered(frame, target=target, **P).findings
    frame.loc[: rows - 1, "p"] = code
    found = gathered(frame, target=target, **P)
    [finding], [predictions] = found.findings, found.predictions
    assert (finding.code, finding.outcome, finding.feature) == ("placeholder", "concern", "p")
    assert predictions.scale == "mean" and predictions.rows("id")[0] == rows
