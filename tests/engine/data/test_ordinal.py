import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.linear_model import LinearRegression, LogisticRegression

from auditor.api import InputError, Roles, Source
from auditor.engine.data.binding import bind
from auditor.engine.data.loading import from_frame
from auditor.engine.models.live_models import run_live_models
from auditor.engine.models.user_models import gather
from auditor.testing import make_context, make_dataset

WORDS = ("none at all", "mild", "severe")


def graded(grades):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    step = pd.qcut(x + rng.normal(size=300), len(grades), labels=False)
    return pd.DataFrame({"x": x, "y": np.array(grades)[step]})


def predicted(frame, model=None, **roles):
    table, roles = from_frame(frame), Roles(target="y", **roles)
    context = make_context(roles=roles)
    live = run_live_models({"m": model}, table, context) if model else {}
    [found] = gather(table, bind(table, roles, Source()).data, live, context).predictions
    return found.fits[0].outputs["prediction"]


@pytest.mark.parametrize(
    ("name", "values", "task"),
    [
        ("y", range(1, 11), "ordinal"),
        ("y", range(11), "ordinal"),
        ("y", range(5), "ordinal"),
        ("y", range(4), "multiclass"),
        ("tumour_grade", range(1, 4), "ordinal"),
        ("digit", range(10), "multiclass"),
        ("y", [10, 20, 30, 40, 50], "multiclass"),
        ("y", range(12), "continuous"),
    ],
)
def test_a_score_is_guessed(name, values, task):
    frame = graded(values).rename(columns={"y": name})
    assert make_dataset(frame, target=name).task == task


def test_grades_are_numbers_unless_the_user_says_otherwise():
    frame = graded(range(1, 6))
    data = make_dataset(frame, target="y")
    assert data.y.dtype == float and data.y.tolist() == frame.y.tolist() and not data.classes
    assert len(make_dataset(frame, target="y", task="multiclass").classes) == 5
    assert make_dataset(frame, target="y", positive=("4", "5")).task == "binary"


def test_words_need_an_order():
    frame = graded(WORDS)
    with pytest.raises(InputError, match="need an order"):
        make_dataset(frame, target="y", task="ordinal")
    stated = make_dataset(frame, target="y", task="ordinal", classes=WORDS)
    declared = make_dataset(frame.assign(y=pd.Categorical(frame.y, WORDS, True)), target="y")
    for data in (stated, declared):
        assert data.grades == WORDS and data.y.tolist() == [WORDS.index(y) for y in frame.y]


@pytest.mark.parametrize("suffixes", [range(1, 6), range(5)])
def test_probabilities_become_the_expected_grade(suffixes):
    frame = graded(range(1, 6))
    chances = softmax(np.outer(frame.x, range(5)), axis=1)
    frame[[f"p_{suffix}" for suffix in suffixes]] = chances
    assert predicted(frame, predictions=("p",)) == pytest.approx(chances @ np.arange(1, 6))


def test_numbers_and_labels_are_grades():
    frame, roles = graded(WORDS), {"task": "ordinal", "classes": WORDS, "predictions": ("p",)}
    steps = np.digitize(frame.x, [-0.5, 0.5])
    assert predicted(frame.assign(p=np.array(WORDS)[steps]), **roles).tolist() == steps.tolist()
    assert predicted(frame.assign(p=1 + frame.x / 3), **roles) == pytest.approx(1 + frame.x / 3)
    with pytest.raises(InputError, match="Spell its grades"):
        predicted(frame.assign(p=np.array(["mild", "bad", "severe"])[steps]), **roles)


def test_a_classifier_is_matched_by_the_names_of_its_classes():
    frame = graded(WORDS)
    model = LogisticRegression().fit(frame[["x"]], frame.y)
    expected = model.predict_proba(frame[["x"]]) @ [WORDS.index(each) for each in model.classes_]
    assert predicted(frame, model, task="ordinal", classes=WORDS) == pytest.approx(expected)


def test_a_model_with_unnamed_inputs_still_gets_a_nested_column():
    frame = graded(range(5)).assign(ward=np.arange(300) % 10, site=np.arange(300) % 2)
    inputs = frame[["x", "ward"]].to_numpy()
    model = LinearRegression().fit(inputs, frame.y)
    assert predicted(frame, model, environment="site") == pytest.approx(model.predict(inputs))


@pytest.mark.parametrize(("measure", "task"), [("ordinal", "ordinal"), ("nominal", "multiclass")])
def test_value_labels_are_grades_only_if_the_file_says_so(tmp_path, measure, task):
    import pyreadstat

    path, labels = tmp_path / "pain.sav", {"y": dict(enumerate(WORDS))}
    pyreadstat.write_sav(
        graded(range(3)), path, variable_value_labels=labels, variable_measure={"y": measure}
    )
    source, roles = Source(files=(path,)), Roles(target="y")
    table = make_context(data=source, roles=roles).load_table()
    assert bind(table, roles, source).data.task == task
