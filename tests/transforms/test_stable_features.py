import numpy as np
import pandas as pd
import pytest

from auditor.testing import make_context, make_dataset
from auditor_plugins.transforms.stable_features import StableFeatures


def rows(change_of_a, change_of_b):
    rng, site = np.random.default_rng(0), np.arange(1800) % 3
    a, b, noise = rng.normal(size=(3, len(site)))
    y = (1 + change_of_a * site) * a + (1 + change_of_b * site) * b + noise
    frame = pd.DataFrame({"a": a, "b": b, "site": site, "y": y})
    return make_dataset(frame, target="y", environment="site")


@pytest.mark.parametrize(
    ("changes", "kept"), [((0, 0), ["a", "b"]), ((0, -1), ["a"]), ((-2, -0.7), ["b"])]
)
def test_it_drops_what_changes_but_always_keeps_the_steadiest(changes, kept):
    data = rows(*changes)
    fitted = StableFeatures().fit(data, make_context())
    assert list(fitted.apply(data.without_target()).x.columns) == kept


def test_one_environment_shows_no_change_and_the_report_says_so():
    data, context = rows(0, -1), make_context()
    assert StableFeatures().fit(data.take(data.environment == 0), context).names == ("a", "b")
    assert "only one environment" in context.notes[0]
