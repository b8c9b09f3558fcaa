import numpy as np
import pandas as pd
import pytest

from auditor.engine.data.splits import make_splits, training_rows
from auditor.testing import make_dataset
from sample_tables import clinic


def scored(splits, kind):
    return sorted(row for split in splits if split.kind == kind for row in split.test)


@pytest.mark.parametrize("sites", ["AB", "ABC", "ABCD", "ABCDE", "ABCDEFGHIJKL"])
def test_each_row_is_scored_once_in_and_once_out_of_distribution(sites):
    data = make_dataset(clinic(sites=sites), target="sick", environment="site")
    splits = make_splits(data, 0).splits
    assert scored(splits, "id") == scored(splits, "ood") == list(range(300))
    assert sum(split.kind == "ood" for split in splits) == min(5, len(sites))
    for split in splits:
        assert not set(split.train) & set(split.test)
        trained_on = set(data.environment[split.train])
        assert not trained_on & set(split.left_out)
        assert set(data.environment[split.test]) <= (
            trained_on if split.kind == "id" else set(split.left_out)
        )


def test_with_no_environment_it_is_plain_cross_validation():
    splits = make_splits(make_dataset(clinic(), target="sick"), 0).splits
    assert [split.kind for split in splits] == ["id"] * 5
    assert scored(splits, "id") == list(range(300))


def test_held_out_subjects_are_dropped_from_training_and_counted():
    frame = clinic(sites="ABC").assign(id=np.arange(300) // 2)
    data = make_dataset(frame, target="sick", environment="site", holdout=("C",), subject="id")
    result = make_splits(data, 0)
    for split in result.splits:
        assert not set(data.unit[split.train]) & set(data.unit[split.test])
        assert "C" not in set(frame.site[split.train])
    shared = (frame.id.isin(frame.id[frame.site == "C"]) & (frame.site != "C")).sum()
    assert result.notes[0].startswith(f"{shared} rows were dropped")


def test_no_model_is_trained_when_every_subject_is_everywhere():
    frame = clinic().assign(id=np.arange(300) // 2, site=["A", "B"] * 150)
    result = make_splits(make_dataset(frame, target="sick", environment="site", subject="id"), 0)
    assert not result.splits and "No model was trained" in result.notes[-1]


@pytest.mark.parametrize("holdout", [("B",), ()])
def test_subjects_who_reach_another_site_by_their_outcome_stay_in_training(holdout):
    first = clinic(1000, sites="A").assign(id=np.arange(1000))
    again = clinic(1000, sites="B", seed=1).assign(id=np.arange(1000))
    came_back = (first.sick == first.sick.max()) & (first.id % 3 > 0)
    frame = pd.concat([first, again[came_back]], ignore_index=True)
    data = make_dataset(frame, target="sick", environment="site", holdout=holdout, subject="id")
    splits, at_a = make_splits(data, 0).splits, data.environment == 0
    assert scored(splits, "ood") == list(np.flatnonzero(~at_a))
    for split in splits:
        assert not set(data.unit[split.train]) & set(data.unit[split.test])
        if split.left_out == (1,):
            assert at_a[split.train].all()
            # Folds are stratified, so only rounding moves the rate.
            assert data.y[split.train].mean() == pytest.approx(data.y[at_a].mean(), abs=0.01)
    assert at_a[training_rows(data)].sum() == 1000
