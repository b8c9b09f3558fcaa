"""What the workers' server imports, once for them all. No other process imports this module.

It leaves out torch and XGBoost, which must not meet, and all plugins, which may be disabled or
edited, may crash, and may start threads that a copy would lack.
"""

import atexit
import contextlib
import gc
import os
from importlib import import_module

_MODULES = ("auditor.engine.audit.run", "scipy.stats", "sklearn.model_selection")

# Imports leave no garbage, and looking for it would take a fifth of their time.
gc.disable()
for _name in _MODULES:
    # A worker meets the same fault, and can report it.
    with contextlib.suppress(Exception):
        import_module(_name)
gc.freeze()
gc.enable()
# It has nothing to save, and whoever reads the program's output waits until it has gone.
atexit.register(os._exit, 0)
