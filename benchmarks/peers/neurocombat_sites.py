"""Harmonises with neuroCombat. Arguments: an .npz of x, site, age and sex, and an .npy to write."""

import contextlib
import sys

import numpy as np
import pandas as pd
from neuroCombat import neuroCombat

given = np.load(sys.argv[1])
covariates = pd.DataFrame({name: given[name] for name in ("site", "age", "sex")})
with contextlib.redirect_stdout(None):
    result = neuroCombat(given["x"].T, covariates, "site", ["sex"], ["age"])
np.save(sys.argv[2], result["data"].T.astype(float))
