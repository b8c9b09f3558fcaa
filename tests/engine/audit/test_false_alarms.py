"""A quick version of benchmarks/audit/false_alarms.py."""

import numpy as np
import pandas as pd

from auditor.api import Roles
from auditor.engine.audit.run import run_audit
from auditor.engine.data.loading import from_frame
from auditor.engine.study import Study
from sample_tables import HEART


def test_default_audits_of_random_splits_rarely_raise_a_concern(registry, workers):
    heart = pd.read_csv(HEART).drop(columns="hospital")
    roles = Roles(target="num", positive=("0",), environment="side")
    alarms = 0
    for seed in range(8):
        frame = heart.sample(500, random_state=seed).assign(side=np.repeat(["A", "B"], [400, 100]))
        study = Study(roles=roles, seed=seed)
        report = run_audit(study, registry, workers, table=from_frame(frame)).report
        outcomes = {finding.outcome for finding in report.findings}
        assert "failed" not in outcomes
        alarms += "concern" in outcomes
    assert alarms <= 1
