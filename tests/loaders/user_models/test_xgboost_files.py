"""What an XGBoost file leaves out."""

import json

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse

from auditor.api import InputError
from sample_tables import clinic


@pytest.fixture
def trained(tmp_path):
    def trained(x, y, **options):
        """The model, its file, and its own predictions."""
        options["enable_categorical"] = "tree_method" not in options
        model = xgboost.XGBClassifier(n_estimators=20, **options).fit(x, y)
        model.save_model(tmp_path / "m.json")
        return model, tmp_path / "m.json", pytest.approx(model.predict_proba(x)[:, 1], abs=1e-6)

    return trained


def asked(scored, *arguments, **keywords):
    with pytest.raises(InputError) as caught:
        scored(*arguments, **keywords)
    return caught.value.option


def setting(**values):
    return {"xgboost_file": values}


@pytest.mark.parametrize("method", ["hist", "exact"])
@pytest.mark.parametrize("layout", [sparse.csr_matrix, np.asarray])
def test_zeros_are_missing_only_after_sparse_training(scored, trained, layout, method):
    frame = clinic()
    dummies = pd.get_dummies(frame[["x", "kind"]])
    model, path, own = trained(layout(dummies.to_numpy(float)), frame.sick, tree_method=method)
    model.get_booster().feature_names = list(dummies)
    model.save_model(path)
    assert scored(frame, path) == own
    assert scored(frame, model) == own


def test_sparse_counts_are_asked_about(scored, trained):
    frame = clinic().assign(x=lambda f: f.x.clip(0).mul(3).round())[["x", "sick"]]
    _, path, own = trained(sparse.csr_matrix(frame[["x"]]), frame.sick)
    assert asked(scored, frame, path).choices == ("nan", "0")
    assert scored(frame, path, setting(missing=0)) == own
    _, path, own = trained(frame[["x"]], frame.sick)
    assert scored(frame, path) == own


@pytest.mark.parametrize("missing", [-999, np.nan])
def test_a_code_for_missing_is_asked_about_unless_the_model_is_live(scored, trained, missing):
    frame = clinic().assign(x=lambda f: f.x.mask(f.kind == "p", -999))
    model, path, own = trained(frame[["x"]], frame.sick, missing=missing)
    assert asked(scored, frame, path).choices == ("nan", "-999")
    assert scored(frame, path, setting(missing=missing)) == own
    assert scored(frame, model) == own


@pytest.mark.parametrize("levels", [(10, 20, 35), (1, 2, 3), ("p", "q", "r"), (0, 1, 2)])
def test_a_file_that_keeps_no_levels(scored, trained, levels):
    frame = clinic().assign(kind=lambda f: f.kind.map(dict(zip("pqr", levels, strict=True))))
    x = frame[["x", "kind"]].astype({"kind": "category"})
    _, path, own = trained(x, frame.sick)
    content = json.loads(path.read_bytes())
    del content["learner"]["gradient_booster"]["model"]["cats"]
    path.write_text(json.dumps(content))
    if levels != (0, 1, 2):
        assert asked(scored, frame, path).key == "xgboost_file.categories"
    assert scored(frame, path, setting(categories="sorted")) == own
    assert scored(frame.assign(kind=x.kind.cat.codes), path) == own


@pytest.mark.parametrize("levels", [("Zürich", "Genève", "Bern"), ("北京", "上海", "广州")])
@pytest.mark.parametrize("in_order", [True, False])
def test_levels_with_accents_are_completed_or_refused(scored, trained, levels, in_order):
    frame = clinic().assign(kind=lambda f: f.kind.map(dict(zip("pqr", levels, strict=True))))
    kind = pd.CategoricalDtype(sorted(levels) if in_order else levels)
    _, path, own = trained(frame[["x", "kind"]].astype({"kind": kind}), frame.sick)
    if in_order or levels[2] == "Bern":
        assert scored(frame, path) == own
    else:
        with pytest.raises(InputError, match="cut short"):
            scored(frame, path)


@pytest.mark.parametrize("dropped", [True, False])
def test_the_indicator_of_a_blank(scored, trained, dropped):
    frame = clinic().assign(kind=lambda f: f.kind.mask(f.kind == "p"))
    x = pd.get_dummies(frame[["x", "kind"]], dummy_na=True, drop_first=dropped)
    _, path, own = trained(x, frame.sick)
    assert scored(frame, path) == own


@pytest.mark.parametrize(
    "inputs", [["glucose", "glucose_24"], ["glucose_24"], ["kind_p", "kind_n"]]
)
def test_an_absent_quantity_is_no_indicator(scored, trained, inputs):
    frame = clinic().assign(glucose=np.arange(300) % 50, kind_p=lambda f: f.kind == "p")
    frame = frame.assign(glucose_24=frame.x, kind_n=frame.x)
    _, path, _ = trained(frame[inputs], frame.sick)
    with pytest.raises(InputError, match=f'lacks.*"{inputs[-1]}"|"{inputs[-1]}".*lacks'):
        scored(frame[["glucose", "kind", "sick"]], path)


def test_an_exposure_is_asked_for_only_if_training_seems_to_have_had_one(scored, tmp_path):
    rng = np.random.default_rng(0)
    frame = clinic().assign(years=rng.uniform(1, 20, 300))
    frame["sick"] = rng.poisson(frame.years * np.exp(frame.x / 2))
    model, path = (
        xgboost.XGBRegressor(n_estimators=9, objective="count:poisson"),
        tmp_path / "m.ubj",
    )
    x, offset = frame[["x"]], np.log(frame.years)
    model.fit(x, frame.sick).save_model(path)
    assert scored(frame, path) == pytest.approx(model.predict(x))
    model.fit(x, frame.sick, base_margin=offset).save_model(path)
    assert asked(scored, frame, path).choices == ("none", "years")
    own = pytest.approx(model.predict(x, base_margin=offset))
    assert scored(frame, path, setting(exposure="years")) == own
    frame["offset"] = offset
    assert asked(scored, frame, path).key == "xgboost_file.offset"
    assert scored(frame, path, setting(offset="offset")) == own


def test_a_flag_in_the_place_of_a_measurement_is_refused(scored, trained):
    frame = clinic().assign(flag=lambda f: f.kind == "p")
    _, path, own = trained(frame[["x", "flag"]].to_numpy(float), frame.sick)
    assert scored(frame[["x", "flag", "sick"]], path) == own
    with pytest.raises(InputError, match="holds only 0 and 1"):
        scored(frame, path, covariates=("flag", "x"))
