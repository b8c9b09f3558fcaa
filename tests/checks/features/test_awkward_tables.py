"""Tables with nothing to find and much to trip over, through all four checks on covariates."""

import numpy as np
import pandas as pd
import pytest

from auditor.testing import make_dataset, run_check
from auditor_plugins.checks.features import Features
from auditor_plugins.checks.proxies import Proxies
from auditor_plugins.checks.tiers import Tiers, TiersSettings
from auditor_plugins.checks.whatif import WhatIf

SITES = {
    "twenty rows": np.arange(20) % 2,
    "one tiny site": np.repeat([0, 1], [300, 5]),
    "a site of one row": np.repeat([0, 1, 2], [150, 150, 1]),
    "a hundred sites": np.arange(600) % 100,
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("task", ["binary", "multiclass", "count", "continuous"])
@pytest.mark.parametrize("sites", SITES)
def test_nothing_fails_and_nothing_is_claimed(sites, task):
    rng, site = np.random.default_rng(1), SITES[sites]
    rows = len(site)
    y = rng.permutation(rows) % {"binary": 2, "multiclass": 3, "count": 7, "continuous": rows}[task]
    frame = pd.DataFrame(
        {
            "site": site,
            "y": y,
            "a<b": rng.normal(1e9, 1, rows),
            "blank": np.nan,
            "constant": 3.0,
            "wild": np.append(rng.normal(size=rows - 1), 1e12),
            "rare": np.arange(rows) == 3,
            "name": [f"person {row}" for row in range(rows)],
            "patchy": np.where(site == 0, np.nan, rng.normal(size=rows)),
        }
    )
    data = make_dataset(frame, target="y", task=task, environment="site", causal=("a<b", "blank"))
    for check in (Features(), Tiers(TiersSettings(terms=False)), WhatIf(), Proxies()):
        result = run_check(check, data, ("linear",))
        assert not {"concern", "failed"} & {finding.outcome for finding in result.findings}
        assert result.summary or result.findings
        assert "person" not in result.model_dump_json()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("holdout", [(), ("2",)])
def test_a_target_that_only_the_site_decides_is_not_tested(holdout):
    rng, site = np.random.default_rng(0), np.arange(300) % 3
    frame = pd.DataFrame({"site": site, "y": site == 2, "a": rng.random(300), "b": rng.random(300)})
    data = make_dataset(frame, target="y", environment="site", causal=("a",), holdout=holdout)
    assert run_check(Features(), data).findings[0].outcome == "inconclusive"
    assert "No covariate was shown" in run_check(Proxies(), data).summary
    assert all(finding.outcome != "concern" for finding in run_check(WhatIf(), data).findings)


def test_one_wild_target_value_is_named_and_hides_no_change():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=800), "b": rng.normal(size=800)})
    frame["site"] = np.arange(800) % 2
    frame["y"] = rng.normal(frame.a * frame.site + frame.b)
    wild = frame.assign(y=frame.y.mask(frame.index == 5, 712_345.0))
    for table, named in ((frame, False), (wild, True)):
        section = run_check(Features(), make_dataset(table, target="y", environment="site"))
        assert [each.feature for each in section.findings if each.outcome == "concern"] == ["a"]
        assert ('1 row has a value of "y" far beyond' in section.summary) == named
