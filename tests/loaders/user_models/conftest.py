import numpy as np
import pandas as pd
import pytest

from auditor.api import Roles, Source
from auditor.engine.audit.run import run_audit
from auditor.engine.data.binding import bind
from auditor.engine.data.loading import from_frame, load
from auditor.engine.models.live_models import run_live_models
from auditor.engine.models.user_models import gather
from auditor.engine.running.context import JobContext
from auditor.engine.study import Study


@pytest.fixture
def audited(registry, workers):
    """The report of the check `performance` on a frame, with the user's own models."""

    def audited(frame, models=(), settings=None, **roles):
        study = Study(
            roles=Roles(**{"target": "sick", **roles}),
            models=models,
            checks=("performance",),
            settings=settings or {},
        )
        return run_audit(study, registry, workers, table=from_frame(frame)).report

    return audited


@pytest.fixture
def gathered(registry):
    """What the checks would be given, for a frame or a file, and a live model or a model file."""

    def gathered(table, model=None, settings=None, **roles):
        in_memory, saved = isinstance(table, pd.DataFrame), hasattr(model, "suffix")
        study = Study(
            data=Source(files=() if in_memory else (table,)),
            roles=Roles(**{"target": "sick", **roles}),
            models=(model,) if saved else (),
            settings=settings or {},
        )
        context = JobContext(study, registry)
        table = from_frame(table) if in_memory else load(study, registry, context)
        live = {} if saved or model is None else run_live_models({"m": model}, table, context)
        return gather(table, bind(table, study.roles, study.data).data, live, context)

    return gathered


@pytest.fixture
def scored(gathered):
    """The one model's prediction for each row, with NaN where it is not scored."""

    def scored(*arguments, **keywords):
        [predictions] = gathered(*arguments, **keywords).predictions
        [fit] = predictions.fits
        values = fit.outputs["prediction"]
        whole = np.full((fit.split.test.max() + 1, *values.shape[1:]), np.nan)
        whole[fit.split.test] = values
        return whole

    return scored
