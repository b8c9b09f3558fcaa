import numpy as np
import pandas as pd
import pytest

from auditor.api import InputError, Roles, Source
from auditor.engine.data.binding import bind
from auditor.engine.data.loading import from_frame
from auditor.testing import make_dataset
from sample_tables import clinic


def bound(frame, **roles):
    return bind(from_frame(frame), Roles(**roles), Source())


def test_untagged_columns_are_the_covariates():
    frame = clinic().assign(age=np.arange(300.0), id=np.arange(300), junk=1)
    roles = {"target": "sick", "environment": "site", "subject": "id", "ignore": ("junk",)}
    data = make_dataset(frame, confounders=("age",), **roles)
    assert list(data.x) == ["x", "kind"] and list(data.z) == ["age"]
    assert list(make_dataset(frame, causal=("x",), **roles).x) == ["x", "kind", "age"]


@pytest.mark.parametrize(
    ("values", "task", "classes"),
    [
        (["no", "yes"], "binary", ("no", "yes")),
        ([10, 9], "binary", ("9", "10")),
        ([0, 1, 2], "multiclass", ("0", "1", "2")),
        ([0.5, 1.5, 2.5], "continuous", ()),
        (range(30), "continuous", ()),
    ],
)
def test_the_task_is_guessed_and_the_guess_is_stated(values, task, classes):
    binding = bound(clinic().assign(sick=np.resize(values, 300)), target="sick")
    assert (binding.data.task, binding.data.classes) == (task, classes)
    assert any("guessed" in note and task in note for note in binding.notes)


def test_positive_levels_make_the_target_binary():
    data = make_dataset(clinic(), target="kind", positive=("p", "r"))
    assert data.y.tolist() == clinic().kind.isin(["p", "r"]).tolist()


def test_rows_without_a_target_or_environment_are_counted_and_keep_their_numbers():
    frame = clinic().astype({"sick": float})
    frame.loc[[0, 5], "sick"] = np.nan
    frame.loc[[5, 6], "site"] = None
    binding = bound(frame, target="sick", environment="site")
    assert binding.dropped == {"missing target": 2, "missing environment": 1}
    assert binding.data.row[:6].tolist() == [1, 2, 3, 4, 7, 8]


def test_tiny_environments_are_pooled_and_listed():
    frame = clinic()
    frame.loc[:4, "site"] = ["C", "C", "D", "D", "D"]
    binding = bound(frame, target="sick", environment="site")
    assert binding.data.environments == ("A", "B", "(small environments)")
    assert any('"C" and "D"' in note for note in binding.notes)


def test_blank_and_constant_columns_are_named():
    frame = clinic().assign(blank=np.nan, same=3)
    frame["half"] = frame.x.where(frame.site == "A")
    notes = " ".join(bound(frame, target="sick", environment="site").notes)
    assert '"blank"' in notes and '"same"' in notes and 'throughout "B": "half"' in notes


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({}, "No target"),
        ({"target": "Sick"}, 'no column "Sick". Did you mean "sick"'),
        ({"target": "same"}, "is constant"),
        ({"target": "blank"}, "blank in all"),
        ({"target": "sick", "environment": "same"}, "at least two"),
        ({"target": "sick", "environment": "x"}, "bin it.*--bin "),
        ({"target": "sick", "environment": "sick"}, "both the target and the environment"),
        ({"target": "sick", "covariates": ("sick",)}, "both the target and a covariate"),
        ({"target": "sick", "environment": "site", "holdout": ("Z",)}, 'no environment "Z"'),
        ({"target": "sick", "environment": "site", "holdout": ("A", "B")}, "Every environment"),
        ({"target": "sick", "holdout": ("A",)}, "needs an environment"),
        ({"target": "kind", "positive": ("z",)}, 'no level "z"'),
        ({"target": "kind", "task": "binary"}, "name the positive ones"),
        ({"target": "x", "task": "count"}, "not a count"),
    ],
)
def test_bad_roles_name_their_cause(roles, message):
    with pytest.raises(InputError, match=message):
        bound(clinic().assign(same=1, blank=np.nan), **roles)


def test_too_few_rows():
    with pytest.raises(InputError, match="Only 6 rows"):
        bound(pd.DataFrame({"x": range(6), "y": [0, 1] * 3}), target="y")


def test_copied_rows_are_one_unit_and_chance_matches_are_not():
    frame = clinic().assign(w=np.random.default_rng(1).normal(size=300))
    thrice = bound(pd.concat([frame] * 3), target="sick", environment="site")
    assert thrice.data.unit.tolist() == list(range(300)) * 3
    assert any(note.startswith("600 rows repeat") for note in thrice.notes)
    for coarse in (frame.assign(x=frame.x.round(), w=1), frame.assign(x=frame.sick, w=frame.sick)):
        assert make_dataset(coarse, target="sick").unit.tolist() == list(range(300))


def test_subjects_cannot_be_the_environments_whose_names_a_report_shows():
    with pytest.raises(InputError, match="both the environment and the subject"):
        bound(clinic(), target="sick", environment="site", subject="site")


@pytest.mark.parametrize("visits", [1, 2])
def test_a_filler_in_an_untagged_id_is_no_subject(visits):
    rows = np.arange(1200)
    ids = np.where(rows % 14 < 2, "no_file", [f"scan_{row // visits:05d}" for row in rows])
    noise = np.random.default_rng(0).normal(size=(2, len(rows)))
    frame = pd.DataFrame({"patient_id": ids, "x": noise[0], "y": noise[1]})
    data = make_dataset(frame, target="y")
    assert np.bincount(data.subjects).max() == visits
