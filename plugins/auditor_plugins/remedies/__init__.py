"""The built-in remedies."""

from auditor.api import Remedy, hookimpl
from auditor_plugins.remedies.calibration import BaseRate, Recalibrate
from auditor_plugins.remedies.inputs import Anchor, Combat, Refit, StableFeatures
from auditor_plugins.remedies.local_calibration import RecalibrateLocally
from auditor_plugins.remedies.site_fits import Retrain, Reweight


@hookimpl
def auditor_remedies() -> list[type[Remedy]]:
    return [
        Recalibrate,
        RecalibrateLocally,
        BaseRate,
        Reweight,
        StableFeatures,
        Combat,
        Refit,
        Anchor,
        Retrain,
    ]
