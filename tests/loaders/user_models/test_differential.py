"""Models of four libraries, live, as files and as ONNX: each is scored on its own predictions, or
is refused. AUDITOR_SEEDS=200 widens the sweep, and `-s` prints its counts."""

import json
import os
import warnings
from collections import Counter
from dataclasses import dataclass

import lightgbm
import numpy as np
import onnx
import onnxmltools
import pandas as pd
import skl2onnx
import torch
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from auditor.api import InputError
from auditor.engine.models.user_models import EXPORTS

CLASSES = [
    [0, 1],
    ["died", "survived"],
    ["AD", "MCI", "control"],
    [False, True],
    ["no", "Yes"],
    [1, 2, 10],
    ["home", "icu", "ward"],
    [1, 2],
    [],
]
LEVELS = [["p", "q", "r"], ["Zürich", "Genève", "Bern"], ["a b", "B", "c"], [3, 5, 20], [1, 2, 3]]
NAMES = [["x", "dose", "kind", "flag"], ["blood pressure", "24h", "région", "Flag"]]
ROWS = 300


@dataclass
class Case:
    x: pd.DataFrame
    """Two numbers, a category and a flag."""
    y: pd.Series
    labels: list
    """In the order of the codes that a library which needs codes is given."""
    roles: dict
    rng: np.random.Generator

    @classmethod
    def of(cls, seed):
        rng = np.random.default_rng(seed)
        classes, levels = CLASSES[seed % len(CLASSES)], LEVELS[seed % len(LEVELS)]
        numbers = rng.normal(size=(ROWS, 2)).round(3) + np.array([0, 5])
        kind, flag = rng.integers(3, size=ROWS), rng.random(ROWS) < 0.5
        risk = 2 * numbers[:, 0] - numbers[:, 1] / 2 + kind + flag + rng.normal(size=ROWS)
        y = pd.qcut(risk, len(classes), labels=False) if classes else risk
        y = pd.Series(np.array(classes)[rng.permutation(len(classes))][y] if classes else y)
        columns = [*numbers.T, np.array(levels)[kind], flag]
        x = pd.DataFrame(dict(zip(NAMES[seed % 2], columns, strict=True)))
        if rng.random() < 0.5:
            for name in x.columns[1 : 3 if isinstance(levels[0], str) else 2]:
                x[name] = x[name].mask(rng.random(ROWS) < 0.1)
        labels = sorted(classes)
        if classes and isinstance(classes[0], str) and rng.random() < 0.3:
            labels = [labels[at] for at in rng.permutation(len(labels))]
        roles = {"positive": (str(classes[rng.integers(2)]),)} if len(classes) == 2 else {}
        return cls(x, y, labels, roles, rng)

    @property
    def codes(self):
        return self.y.map(self.labels.index) if self.labels else self.y

    @property
    def categories(self):
        return self.x.astype({self.x.columns[2]: "category"})

    def table(self, x):
        """`x` and the target, half of the time with the columns in another order."""
        table = x.assign(sick=self.y)
        return table[self.rng.permutation(table.columns)] if self.rng.random() < 0.5 else table

    def expected(self, output, labels):
        """A model's own output, which has these labels, in the report's order of classes."""
        if not self.labels:
            return output.ravel()
        if output.ndim == 1:
            output = np.column_stack([1 - output, output])
        names = [str(label) for label in labels]
        if self.roles:
            return output[:, names.index(self.roles["positive"][0])]
        ordered = sorted(labels, key=lambda each: each.lower() if isinstance(each, str) else each)
        return output[:, [names.index(str(label)) for label in ordered]]


def own_output(model, x):
    return model.predict_proba(x) if hasattr(model, "predict_proba") else model.predict(x)


def scikit_learn(case, folder):
    x = case.x
    coding = make_column_transformer(
        (SimpleImputer(), list(x.columns[:2])),
        (OneHotEncoder(handle_unknown="ignore"), [x.columns[2]]),
        remainder="passthrough",
    )
    last = LogisticRegression if case.labels else Ridge
    model = make_pipeline(coding, last()).fit(x, case.y)
    expected = case.expected(own_output(model, x), sorted(case.labels))
    yield "live", model, x, expected
    names = {"model": model, "X": x, "onnx": onnx, "skl2onnx": skl2onnx}
    exec(EXPORTS["a pipeline that picks columns by name"], names)
    yield "onnx", folder / "model.onnx", x, expected

    x = x.iloc[:, [0, 1, 3]].fillna(5)
    model = last().fit(x.to_numpy(float), case.y)
    expected = case.expected(own_output(model, x.to_numpy(float)), sorted(case.labels))
    yield "live", model, x, expected
    exec(EXPORTS["a scikit-learn model of numbers"], names | {"model": model, "X": x, "json": json})
    yield "onnx", folder / "model.onnx", x, expected


def xgboost_models(case, folder):
    kind = xgboost.XGBClassifier if case.labels else xgboost.XGBRegressor
    options = {"n_estimators": 8, "max_depth": 4, "n_jobs": 1}
    dummies = pd.get_dummies(case.categories, dummy_na=case.rng.random() < 0.5)
    for x, table in ((case.categories, case.x), (dummies, case.x)):
        model = kind(enable_categorical=True, **options).fit(x, case.codes)
        expected = case.expected(own_output(model, x), case.labels)
        yield "live", model if case.rng.random() < 0.5 else model.get_booster(), table, expected
        exec(EXPORTS["XGBoost"], {"model": model})
        yield "file", folder / "model.json", table, expected

    matrix = sparse.csr_matrix(dummies.to_numpy(float))
    model = kind(**options).fit(matrix, case.codes)
    model.save_model(folder / "sparse.ubj")
    expected = case.expected(own_output(model, matrix), case.labels)
    yield "file", folder / "sparse.ubj", dummies, expected

    model = kind(**options).fit(dummies.to_numpy(float), case.codes)
    types = [("input", FloatTensorType([None, dummies.shape[1]]))]
    onnx.save(onnxmltools.convert_xgboost(model, initial_types=types), folder / "trees.onnx")
    expected = case.expected(own_output(model, dummies.to_numpy(float)), case.labels)
    yield "onnx", folder / "trees.onnx", dummies, expected


def lightgbm_models(case, folder):
    kind = lightgbm.LGBMClassifier if case.labels else lightgbm.LGBMRegressor
    options = {"n_estimators": 8, "n_jobs": 1, "verbose": -1, "min_data_per_group": 5}
    model = kind(**options).fit(case.categories, case.y)
    expected = case.expected(own_output(model, case.categories), sorted(case.labels))
    yield "live", model, case.x, expected
    yield "live", model.booster_, case.categories, expected

    x = case.x.iloc[:, [0, 1, 3]].astype("float32")
    model = kind(**options).fit(x.to_numpy(), case.codes)
    types = [("input", FloatTensorType([None, 3]))]
    onnx.save(onnxmltools.convert_lightgbm(model, initial_types=types), folder / "light.onnx")
    expected = case.expected(own_output(model, x.to_numpy()), case.labels)
    yield "onnx", folder / "light.onnx", x, expected


def torch_models(case, folder):
    x = case.x.iloc[:, [0, 1, 3]].fillna(5).astype(float)
    batch, single = torch.tensor(x.to_numpy()).float(), len(case.labels) < 3
    # The weights are fitted by least squares, which is quicker than training.
    targets = 4 * np.eye(len(case.labels))[case.codes] - 2 if case.labels else case.y.to_frame()
    targets = np.asarray(targets)[:, -1:] if single else targets
    weights = np.linalg.lstsq(np.column_stack([x, np.ones(ROWS)]), targets)[0]
    layer = torch.nn.Linear(3, targets.shape[1])
    layer.load_state_dict({"weight": torch.tensor(weights[:3].T), "bias": torch.tensor(weights[3])})
    model = torch.nn.Sequential(layer, *[torch.nn.Sigmoid()][: len(case.labels) == 2])
    output = model(batch).detach()
    expected = case.expected((output[:, 0] if single else output.softmax(1)).numpy(), case.labels)
    yield "live", model, x, expected
    torch.onnx.export(model, (batch[:7],), folder / "net.onnx", dynamo=False)
    yield "onnx", folder / "net.onnx", x, expected


LIGHTGBM_LIVE = (lightgbm_models, "live")


def test_every_model_is_scored_on_its_own_predictions_or_refused(gathered, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    warnings.simplefilter("ignore")
    counts, wrong = Counter(), []
    for seed in range(int(os.environ.get("AUDITOR_SEEDS", "6"))):
        case = Case.of(seed)
        for library in (scikit_learn, xgboost_models, lightgbm_models, torch_models):
            for number, (form, model, x, expected) in enumerate(library(case, tmp_path)):
                table = case.table(x)
                if case.rng.random() < 0.5:
                    table.to_csv(tmp_path / "table.csv", index=False)
                    table = tmp_path / "table.csv"
                try:
                    found, outcome = gathered(table, model, **case.roles), "scored"
                except InputError as error:
                    # Only an unknown order may stop such a model, and giving it must mend that.
                    assert "--classes" in str(error) or "--covariate" in str(error), (seed, number)
                    on_labels = library is scikit_learn or (library, form) == LIGHTGBM_LIVE
                    labels = sorted(case.labels) if on_labels else case.labels
                    order = {"covariates": tuple(x), "classes": tuple(map(str, labels))}
                    found, outcome = gathered(table, model, **case.roles, **order), "asked"
                counts[library.__name__, form, outcome] += 1
                got = [each.output("id", "prediction") for each in found.predictions]
                if not (got and np.allclose(got[0], expected, rtol=0, atol=1e-4)):
                    wrong.append((seed, library.__name__, number, found.notes[1:]))
    print(*sorted(counts.items()), *wrong, sep="\n")
    assert not wrong
    assert sum(n for key, n in counts.items() if key[2] == "scored") > counts.total() / 2
    assert not counts["scikit_learn", "onnx", "asked"], "These name their inputs and classes."
