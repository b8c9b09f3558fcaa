"""The generated example of "A Shift in Perspective on Causality in Domain Generalization"."""

import numpy as np
import pandas as pd

from auditor.api import Roles

_STRENGTHS = {"training A": 1, "training B": 1, "unchanged": 1, "reversed": -1}
_CAUSAL_EFFECT = 1.0
_OTHER_EFFECTS = (0.8, 0.5, 0.3)


def causal_features_example(rows: int = 2000, seed: int = 0) -> tuple[pd.DataFrame, Roles]:
    """y = ax + s·bᵀr + N(0, 1), with `rows` at each site. One held-out site has s = −1."""
    rng = np.random.default_rng(seed)
    strength = np.repeat(list(_STRENGTHS.values()), rows)
    x = rng.normal(size=len(strength))
    r = rng.normal(size=(len(strength), len(_OTHER_EFFECTS)))
    frame = pd.DataFrame(
        {"site": np.repeat(list(_STRENGTHS), rows), "x": x}
        | {f"r{number}": values for number, values in enumerate(r.T, start=1)}
        | {"y": rng.normal(_CAUSAL_EFFECT * x + strength * (r @ _OTHER_EFFECTS))}
    )
    roles = Roles(target="y", environment="site", holdout=("unchanged", "reversed"), causal=("x",))
    return frame.round(4), roles
