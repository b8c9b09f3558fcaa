import os

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from auditor.testing import make_context
from auditor_tableshift import auditor_methods


@pytest.fixture
def rng():
    """AUDITOR_RESEED, a whole number, tries the tests on other data."""
    return np.random.default_rng(int(os.environ.get("AUDITOR_RESEED", 0)))


@pytest.fixture
def fit():
    """Fits one of this package's methods, which need not be installed, or a built-in one."""
    own = {method.id: method for method in auditor_methods()}

    def fitted(id, train, **settings):
        context = make_context(device="cpu")
        kind = own.get(id) or type(context.method(id))
        return kind(kind.settings_model()(**settings)).fit(train, context)

    with threadpool_limits(1):
        yield fitted
