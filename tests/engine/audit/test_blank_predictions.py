"""What an audit says of a supplied model that gives no prediction for some rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from auditor.api.decision import decisions
from auditor.engine.audit.run import run_audit
from auditor.engine.data.loading import from_frame
from auditor.engine.study import Study, revise

ROWS = 30_000


@pytest.mark.parametrize(
    ("share_blank", "here", "elsewhere"),
    [
        (lambda frame: 0.6, "clear", "clear"),
        (lambda frame: 0.6 * (frame.site == "C"), "clear", "inconclusive"),
        (lambda frame: 0.1 * frame.y, "inconclusive", "inconclusive"),
    ],
    ids=["a test set", "most of one site", "some of the cases"],
)
def test_blanks_are_counted_beside_the_verdict_and_uneven_ones_withhold_a_clear(
    share_blank, here, elsewhere, registry, workers
):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=ROWS), "site": rng.choice(list("ABC"), ROWS)})
    frame["y"] = rng.binomial(1, risk := expit(3 * frame.x))
    frame["risk"] = risk.mask(rng.random(ROWS) < share_blank(frame))
    choices = {"target": "y", "environment": "site", "predictions": ["risk"], "trained_on": "none"}
    choices["checks"] = ["comparison", "calibration", "validation"]
    report = run_audit(revise(Study(), choices), registry, workers, table=from_frame(frame)).report

    outcomes = {each.code: each.outcome for each in report.findings}
    assert (outcomes["miscalibration"], outcomes["next-site"]) == (here, elsewhere)
    assert ("beats-constant" in outcomes) == (here == "clear")
    [decision] = decisions(report)
    assert f"no prediction for {frame.risk.isna().sum():,} of the 30,000 rows" in decision.figures
    assert any("no prediction" in step.text for step in decision.steps) == (elsewhere != "clear")
