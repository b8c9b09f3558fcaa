import numpy as np
import pandas as pd

from auditor.engine.data.splits import make_splits
from auditor.engine.running.store import content_digest, stored, write_mapped
from auditor.engine.running.workers import Workers
from auditor.testing import make_dataset
from sample_tables import clinic


def test_a_job_that_edits_its_data_changes_no_other_jobs(tmp_path):
    data = make_dataset(clinic(), target="sick", environment="site")
    splits = make_splits(data, seed=0).splits
    write_mapped(tmp_path / "store", (data, splits))

    first, first_splits = stored(tmp_path / "store")
    first.x.loc[:, "x"] = 0.0
    for values in (first.y, first.environment, first.unit, first.row, first_splits[0].train):
        values[:] = 0
    assert content_digest(first) != content_digest(data)

    second, second_splits = stored(tmp_path / "store")
    pd.testing.assert_frame_equal(second.x, data.x)
    assert content_digest(second) == content_digest(data)
    assert np.array_equal(second_splits[0].train, splits[0].train)


def test_fewer_jobs_run_at_once_on_a_large_table():
    workers, slots = Workers(cores=16), []
    for input_bytes in (10**6, 4 * 10**8, 10**10, 10**6):
        workers.make_room_for(input_bytes)
        slots.append(workers.slots)
    assert slots == [8, 3, 1, 8]
