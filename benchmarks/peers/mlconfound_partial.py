"""mlconfound's partial confounder test, with its default settings, on a saved (3, n) array."""

import json
import sys
import time

import numpy as np
from mlconfound.stats import partial_confound_test

start = time.perf_counter()
p_value = partial_confound_test(*np.load(sys.argv[1])).p
print(json.dumps({"seconds": time.perf_counter() - start, "p_value": float(p_value)}))
