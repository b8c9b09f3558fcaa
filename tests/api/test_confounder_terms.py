import numpy as np
import pandas as pd
import pytest

from auditor.api.confounder_terms import ConfounderTerms


@pytest.fixture
def z():
    site = pd.Categorical(["rare"] * 4 + ["a", "b", "c"] * 132)
    return pd.DataFrame({"age": np.linspace(20, 80, 400), "site": site})


def test_the_basis_spans_a_cubic_and_an_effect_for_each_common_level(z):
    terms = ConfounderTerms.fit(z, 5)
    known = z[terms.complete(z)]
    assert list(known.index) == list(range(4, 400))
    design = np.column_stack([np.ones(len(known)), terms.basis(known)])
    truth = (known["age"] / 50) ** 3 + (known["site"] == "b")
    assert design @ np.linalg.lstsq(design, truth)[0] == pytest.approx(truth.to_numpy())
    assert np.isnan(terms.basis(z)[0, terms.columns["site"]]).all()


def test_a_confounder_that_is_seldom_known_is_given_up(z):
    terms = ConfounderTerms.fit(z.assign(age=z["age"].where(z.index < 10)), None)
    assert terms.columns == {"site": slice(0, 2)}
