"""Times adelie's ridge path. Argument: a .npz of scores, y and penalties, beside which the
coefficients of each precision are written. It prints the seconds that each took."""

import json
import os
import sys
import time
from pathlib import Path

import adelie
import numpy as np

file = Path(sys.argv[1])
given, taken = dict(np.load(file)), {}
for precision in ("float64", "float32"):
    scores, y = np.asfortranarray(given["scores"], precision), given["y"].astype(precision)
    start = time.perf_counter()
    path = adelie.grpnet(
        scores,
        adelie.glm.binomial(y),
        alpha=0,
        lmda_path=(given["penalties"] / len(y)).astype(precision),
        early_exit=False,
        progress_bar=False,
        n_threads=int(os.environ.get("OMP_NUM_THREADS", os.cpu_count())),
    )
    taken[precision] = time.perf_counter() - start
    np.save(file.with_name(precision), np.c_[path.intercepts, path.betas.toarray()].T)
print(json.dumps(taken))
