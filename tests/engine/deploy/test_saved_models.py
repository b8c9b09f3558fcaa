"""A saved model reads each new row as it read the training rows, whatever else is in the file."""

import io

import numpy as np
import pandas as pd
import pytest

from auditor.api import InputError
from auditor.engine.deploy.deployment import UNLIKE, apply_model
from auditor.engine.deploy.final_model import fit_final_model
from auditor.engine.deploy.saved_models import load_model
from auditor.engine.study import revise
from auditor.engine.study.study_file import starting_study

SETTINGS = {"table": {"missing": ["-999"], "dates": "day-first"}}


def ward(rows=150, seed=0):
    """Text in which each column has cells that, alone in a file, would be read another way."""
    rng = np.random.default_rng(seed)
    x, share = rng.normal(size=rows), rng.integers(20, 80, rows)
    cost, lab = rng.integers(100, 3000, rows), rng.integers(1, 99, rows)
    region = rng.choice(["NA", "EU", "APAC"], rows)
    day, month, year = (rng.integers(*span, rows) for span in ((1, 13), (1, 13), (25, 63)))
    y = x + cost / 900 + share / 20 + lab / 30 + (region == "NA") + year / 9
    columns = {
        "id": [f"{n:03}" for n in range(rows)],
        "x": [f"{value:.3f}" for value in x],
        "cost": [f"${value:,}" for value in cost],
        "lab": np.where(rng.random(rows) < 0.2, "-999", lab),
        "region": region,
        "born": [f"{d:02}/{m:02}/{y}" for d, m, y in zip(day, month, year, strict=True)],
        "ef": [f"{value}%" if n % 2 else f"0.{value}" for n, value in enumerate(share)],
        "smoker": rng.choice(["TRUE", "FALSE", "1", "0", "NA"], rows),
        "dx": rng.choice(["038.9", "250.1", "250.10", "428.0"], rows),
        "drug": [
            f"rare-{n}" if n < 8 else ["none", "Aspirin", "aspirin"][n % 3] for n in range(rows)
        ],
        "age": rng.integers(20, 80, rows).astype(str),
        "y": y + rng.normal(0, 0.1, rows),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("saved")


@pytest.fixture(scope="module")
def train(folder, registry, workers):
    def train(text, **choices):
        (folder / "train.csv").write_text(text, encoding="utf-8")
        study = revise(starting_study([folder / "train.csv"]), {"target": "y"} | choices)
        fitted = fit_final_model(study, registry, workers)
        (folder / "m.safetensors").write_bytes(fitted.to_bytes())
        return load_model(folder / "m.safetensors"), fitted.notes

    return train


@pytest.fixture(scope="module")
def model(train):
    choices = {"subject": "id", "confounders": ["age"], "methods": ["refit"]}
    return train(ward().to_csv(index=False), settings=SETTINGS, **choices)[0]


@pytest.fixture(scope="module")
def predict(folder, registry, workers, model):
    def predict(content, name="new.csv", model=model, **choices):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        study = revise(starting_study([folder / name]), choices)
        return apply_model(model, study, registry, workers).predictions.drop(columns="row")

    return predict


def assert_same(part, whole, rows):
    pd.testing.assert_frame_equal(part, whole.iloc[rows].reset_index(drop=True), atol=1e-5)


def test_the_training_rows_are_read_as_in_training(predict):
    frame = ward()
    known = (frame.lab != "-999").to_numpy()
    whole = predict(frame)
    assert np.corrcoef(whole.prediction[known], frame.y[known])[0, 1] > 0.97
    assert np.abs(whole.prediction - frame.y).max() < 3
    assert set(whole[UNLIKE][8:]) == {""}


@pytest.mark.parametrize("seed", range(3))
def test_any_subset_of_rows_is_predicted_as_in_the_whole(seed, predict):
    frame, rng = ward(60, seed + 1), np.random.default_rng(seed)
    whole = predict(frame, subject="id")
    for size in (1, 1, 1, 1, 1, 1, 2, 2, 3, 5, 20, 60):
        rows = rng.permutation(len(frame))[:size]
        assert_same(predict(frame.iloc[rows], subject="id"), whole, rows)


def test_sound_files_that_are_written_in_another_way(predict):
    frame = ward(12, seed=1).assign(lab="7")
    expected = predict(frame)
    born = pd.to_datetime(frame.born.str[:6] + "19" + frame.born.str[6:], dayfirst=True)
    cost = frame.cost.str.replace(r"\D", "", regex=True).astype(int)
    typed = frame.assign(x=frame.x.astype(float), cost=cost, born=born, lab=7)
    german = typed.assign(born=born.dt.strftime("%d.%m.%Y")).rename(columns=str.title)
    for rows in ([0], [5], list(range(12))):
        parquet = typed.iloc[rows].to_parquet()
        assert_same(predict(parquet, "new.parquet"), expected, rows)
        text = german.iloc[rows].to_csv(index=False, sep=";", decimal=",")
        assert_same(predict(text), expected, rows)
    book = io.BytesIO()
    typed.to_excel(book, index=False)
    assert_same(predict(book.getvalue(), "new.xlsx"), expected, list(range(12)))


def test_points_that_marked_thousands_still_do(train, predict):
    frame = pd.DataFrame({"n": np.arange(1000, 4000, 50), "y": np.arange(60) / 4})
    text = "n;y\n" + "".join(f"{n:_};{y}\n" for n, y in frame.itertuples(index=False))
    text = text.replace(".", ",").replace("_", ".")
    model, _ = train(text, methods=["uncontrolled"])
    assert predict("n;m\n2.000;a\n", model=model).prediction[0] == pytest.approx(5, abs=0.1)
    with pytest.raises(InputError, match=r"table\.decimal"):
        predict("n;m\n2.000;a\n2.5;b\n", model=model)


def test_the_training_layout_serves_only_where_it_is_needed(train, predict):
    rows = "".join(f"{n},{n % 7},{n / 2}\n" for n in range(40))
    settings = {"table": {"header_row": 0, "names": ["a", "b", "y"]}}
    model, _ = train(rows, methods=["uncontrolled"], settings=settings)
    assert_same(predict("b,c,a\n6,1,20\n", model=model), predict(rows, model=model), [20])


@pytest.mark.parametrize(
    ("name", "cell", "reason"),
    [
        ("region", "LATAM", "unknown level"),
        ("age", "250", "far outside"),
        ("x", "", "a blank"),
        ("x", "refused", "text"),
        ("x", "1 kg", "a unit"),
    ],
)
def test_a_row_unlike_the_training_rows_is_marked(name, cell, reason, predict):
    frame = ward().iloc[10:12].reset_index(drop=True)
    frame.loc[0, name] = cell
    marked, usual = predict(frame)[UNLIKE]
    assert reason in marked and f'"{name}"' in marked and not usual


@pytest.mark.parametrize(
    ("name", "cell", "cause"),
    [
        ("cost", "€12", 'in "\\$"'),
        ("x", "5%", "plain numbers"),
        ("born", "12/31/50", "table.dates"),
    ],
)
def test_a_cell_on_another_scale_is_refused(name, cell, cause, predict):
    with pytest.raises(InputError, match=cause):
        predict(ward(3).assign(**{name: cell}))


def test_rare_levels_are_pooled_and_no_extreme_is_kept(model, predict):
    header = model.card.model_dump_json()
    assert "rare-" not in header
    ends = ward().x.astype(float).agg(["min", "max"])
    assert not any(str(end) in header for end in ends)
    rows = ward().iloc[[20, 20, 20]].assign(drug=["rare-1", "never seen", "ASPIRIN"])
    rare, unseen, known = predict(rows).prediction
    assert rare == unseen != known


def test_ids_stay_text_and_are_inert(predict):
    frame = ward(3).assign(id=["007", "=1+1", "1.50"])
    assert predict(frame, subject="id").id.tolist() == ["007", "'=1+1", "1.50"]
    assert "id" not in predict(frame)
    with pytest.raises(InputError, match='"who"'):
        predict(frame, subject="who")
