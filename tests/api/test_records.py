import json
import math

import numpy as np
import pandas as pd
import pytest

from auditor.api import (
    Encoder,
    Estimate,
    Measure,
    Section,
    Series,
    Volume,
    format_names,
    format_number,
)
from auditor.api.formats import capitalised, format_label
from auditor.testing import make_dataset


def test_nan_becomes_null():
    saved = json.loads(Measure(name="auc", value=math.nan, high=math.inf).model_dump_json())
    assert saved["value"] is None and saved["high"] is None


def test_a_volume_survives_packing_to_within_a_level():
    values = np.random.default_rng(0).normal(size=(4, 5, 6))
    assert np.abs(Volume.pack("map", values).unpack() - values).max() <= np.abs(values).max() / 254


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.05432, "0.054"), (0.00039, "0.00039"), (12345.6, "12,346"), (0, "0"), (None, "undefined")],
)
def test_numbers(value, text):
    assert format_number(value) == text


def test_long_lists_of_names_are_cut():
    assert format_names("abcd", most=2) == '"a", "b" and 2 more'


def test_headings_change_only_the_first_letter():
    assert capitalised('mean of "LDL_mg"') == 'Mean of "LDL_mg"'
    assert format_label("label_shift") == "Label shift"


def test_a_section_of_one_finding():
    (finding,) = Section.only("drift", "not_applicable", "There are no dates.").findings
    assert (finding.code, finding.outcome) == ("drift", "not_applicable")
    assert finding.message == "There are no dates."


def test_estimates_as_points():
    points = Series.of("a", [1], [Estimate(2, 1, 4)], "points")
    assert points == Series(name="a", x=[1], y=[2], low=[1], high=[4], style="points")


def test_held_out_rows_are_marked():
    frame = pd.DataFrame({"x": np.arange(90.0) ** 2, "y": [0, 1] * 45, "site": list("ABC") * 30})
    data = make_dataset(frame, target="y", environment="site", holdout=["B"])
    assert data.is_held_out.tolist() == (frame.site == "B").tolist()


def test_the_encoder_handles_missing_and_unseen_values():
    train = pd.DataFrame({"n": [1.0, 3.0, np.nan, 2.0], "c": pd.Categorical(list("aabb"))})
    new = pd.DataFrame({"n": [np.nan, 2.0], "c": pd.Categorical(["z", "b"])})
    assert Encoder.fit(train).transform(new).tolist() == [[0, 1, 0, 0], [0, 0, 0, 1]]


@pytest.mark.parametrize("rows", [30, 1000])
def test_one_wild_value_does_not_flatten_its_column(rows):
    numbers = np.append(np.random.default_rng(0).normal(size=rows), 1e12)
    train = pd.DataFrame({"n": numbers})
    assert Encoder.fit(train).transform(train)[:-1].std() > 0.7


def test_levels_that_are_not_text_set_their_indicators():
    x = pd.DataFrame({"ward": pd.Categorical([7, 7, 7, 9, 9])})
    assert Encoder.fit(x).transform(x).tolist() == [[1, 0]] * 3 + [[0, 1]] * 2
