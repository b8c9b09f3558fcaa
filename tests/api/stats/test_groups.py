import numpy as np
import pandas as pd
import pytest

from auditor.api.stats import centre_within, sum_by


def test_they_match_pandas_where_a_code_is_unused():
    rng = np.random.default_rng(0)
    values, weights, group = rng.normal(size=(60, 3)), rng.random(60), np.resize([0, 3, 1], 60)
    sums = pd.DataFrame(values * weights[:, None]).groupby(group).sum()
    assert sum_by(values, group, weights) == pytest.approx(
        sums.reindex(range(4), fill_value=0).values
    )
    centred = values - pd.DataFrame(values).groupby(group).transform("mean").values
    assert centre_within(values, group) == pytest.approx(centred)
    assert centre_within(values[:, 0], group) == pytest.approx(centred[:, 0])
