"""What the workers' server imports, once for them all. No other process imports this module.

It leaves out torch and XGBoost, which must not meet, and outside plugins, which may be edited, may
crash, and may start threads that a copy would lack.
"""

import contextlib
import gc
from importlib import import_module
from importlib.metadata import distribution

_MODULES = ("auditor.engine.audit.run", "scipy.stats", "sklearn.model_selection")

# Imports leave no garbage, and looking for it would take a fifth of their time.
gc.disable()
_built_in = distribution("confound-auditor").entry_points.select(group="auditor")
for _name in (*_MODULES, *(entry.module for entry in _built_in)):
    # A worker meets the same fault, and can report it.
    with contextlib.suppress(Exception):
        import_module(_name)
gc.freeze()
gc.enable()
