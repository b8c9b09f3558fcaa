"""The checks of the inputs, on rows whose columns are not those that the roles name."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import auditor
from auditor.testing import make_dataset, run_check
from auditor_plugins.checks.features import Features
from auditor_plugins.checks.proxies import Proxies
from auditor_plugins.checks.shift import Shift


def table(rows=3000):
    """The effect of `cause` changes, and `proxy` stands in for the sites' levels."""
    rng, site = np.random.default_rng(0), np.arange(rows) % 3
    cause, hidden = rng.normal(size=rows), rng.normal(2.0 * site)
    frame = pd.DataFrame({"site": site, "cause": cause, "proxy": rng.normal(hidden, 0.5)})
    return frame.assign(y=rng.normal(hidden + 2 * (site - 1) * cause))


@pytest.mark.parametrize("holdout", [[], ["2"]])
def test_a_causal_column_that_a_transform_dropped(holdout):
    report = auditor.audit(
        table(),
        target="y",
        environment="site",
        causal=["cause"],
        holdout=holdout,
        transforms=["stable-features"],
        checks=["shift", "features", "proxies"],
    )
    sections = {section.check: section for section in report.sections}
    assert "failed" not in {f.outcome for section in report.sections for f in section.findings}
    assert {measure.feature for measure in sections["features"].measures} == {"proxy"}
    assert "Before any covariate is used" in sections["proxies"].summary
    before, after = (m.value for m in sections["proxies"].measures if m.name == "proxy_mse")
    assert after < before


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("check", [Shift, Features, Proxies])
@pytest.mark.parametrize("columns", [["component"], []])
def test_other_columns_and_rows_that_lack_a_site_and_a_class(check, columns):
    frame = table(900)
    frame["y"] = np.digitize(frame["y"], [0, 2, 4])
    data = make_dataset(frame, target="y", task="multiclass", environment="site", causal=("cause",))
    data = data.take((data.environment != 1) & (data.y != 1))
    section = run_check(check(), replace(data, x=data.x.assign(component=data.x["proxy"])[columns]))
    assert section.summary or section.findings
    assert "cause" not in {each.feature for each in (*section.findings, *section.measures)}
