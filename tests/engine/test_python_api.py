import numpy as np
import pytest

import auditor
from auditor.api import InputError
from sample_tables import clinic


@pytest.mark.parametrize(
    ("keywords", "hint"),
    [
        ({"confounder": "x"}, 'no keyword "confounder". Did you mean "confounders"?'),
        ({"orthogonalize": "x"}, 'Did you mean "orthogonalise"?'),
        ({"out": "a.pdf"}, "Call save(path)"),
        ({"verbose": True}, "help(auditor.audit)"),
        ({"settings": {"xgboost.depth": 3}}, '{"xgboost": {"depth": 3}}'),
        ({"data": np.zeros((30, 3))}, "Cannot audit this ndarray"),
        ({"data": [clinic(), clinic()]}, "Pass one pandas DataFrame"),
    ],
)
def test_a_slip_gets_a_hint(keywords, hint):
    with pytest.raises(InputError) as refusal:
        auditor.audit(**{"data": clinic(), "target": "sick"} | keywords)
    assert hint in str(refusal.value)
