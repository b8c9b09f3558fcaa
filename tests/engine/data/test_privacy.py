import numpy as np
import pandas as pd

from auditor.api import Roles
from auditor.engine.audit.run import run_audit
from auditor.engine.data.loading import from_frame
from auditor.engine.study import Study


def test_a_report_holds_no_id_or_row_and_does_not_grow_with_the_rows(registry, workers):
    def report(rows):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))
        frame = frame.assign(
            y=rng.normal(frame.a),
            site=rng.choice(["A", "B"], rows),
            patient=[f"MRN{number // 2}" for number in range(rows)],
            visit=[f"VISIT{number}" for number in range(rows)],
        )
        frame.loc[0, "b"] = 987654.321
        roles = Roles(target="y", environment="site", holdout=("B",), subject="patient")
        study = Study(roles=roles, methods=("linear",))
        return run_audit(study, registry, workers, table=from_frame(frame)).report.model_dump_json()

    small, large = report(1500), report(30_000)
    assert len(large) < 1.15 * len(small)
    for text in (small, large):
        assert not [secret for secret in ("MRN", "VISIT", "987654", "987,654") if secret in text]
