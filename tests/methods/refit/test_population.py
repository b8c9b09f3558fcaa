import numpy as np
import pytest

from auditor.api import InputError
from benchmarks.methods.simulation import Discs
from methods.refit.discs import as_table, fit


@pytest.fixture(scope="module")
def data():
    truth = Discs(effect=2).draw(600, seed=0)
    truth["age"] = 20 + 80 * truth["z"]
    truth["sex"] = np.where(truth.index % 2, "F", "M")
    truth["y"] += truth["sex"] == "F"
    return as_table(truth, confounders=("age", "sex"))


def shift(data, rows, **settings):
    """How far this population moves the marginalised predictions of `rows`."""
    usual, other = (fit(data, backbone="identity", **s).predict(rows) for s in ({}, settings))
    return other["marginalised"] - usual["marginalised"], usual["confounder_effect"]


def test_the_rows_being_predicted(data):
    old = data.take((data.z["age"] > 80).to_numpy())
    moved, effects = shift(data, old, population="predicted")
    assert effects.mean() > 0.5
    assert moved == pytest.approx(effects.mean())


def test_a_table_as_people_write_it(data, tmp_path):
    path = tmp_path / "population.csv"
    path.write_text("age,sex,other\n89+,f,1\n89,F ,2\nn/a,F,3\n")
    rows = data.take(np.array([1]))
    rows.z.loc[0, "age"] = 89
    moved, effects = shift(data, rows, population_file=path)
    assert moved == pytest.approx(effects)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("years,sex\n50,F\n", 'no column "age"'),
        ("age,sex\n50,F\n40 to 45,M\n", '"40 to 45"'),
        ("age,sex\n50,woman\n", '"F"'),
    ],
)
def test_a_bad_table_is_named(data, tmp_path, text, message):
    path = tmp_path / "population.csv"
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        fit(data, backbone="identity", population_file=path)
