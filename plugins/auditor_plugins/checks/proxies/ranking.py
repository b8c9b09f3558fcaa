"""Forward selection by the concept shift that a covariate removes.

I(Y;E|S) − I(Y;E|S,X) = I(Y;X|S) − I(Y;X|S,E): what X says about the target over all rows, less
what it says within environments. Partial correlations give both for every candidate at once.
"""

import numpy as np

from auditor.api import Floats
from auditor_plugins.checks.proxies.candidates import Within


def rank_forwards(
    numbers: Floats, given: int, rows: Within, most: int, minimum: float
) -> list[int]:
    """Columns of `numbers` in order of choice. The first `given` are in the model already."""
    joined = np.hstack([numbers, rows.targets])
    count = numbers.shape[1]
    scatters = [v.T @ v / len(v) for v in (joined - joined.mean(axis=0), rows.centred(joined))]
    order: list[int] = []
    for step in range(min(count, given + most)):
        best = step
        if step >= given:
            pooled, within = (_bits(scatter, count) for scatter in scatters)
            gains = pooled - within
            gains[order] = -np.inf
            best = int(gains.argmax())
            if gains[best] < minimum:
                break
        order.append(best)
        scatters = [s - np.outer(s[best], s[best]) / (s[best, best] + 1e-9) for s in scatters]
    return order[given:]


def _bits(scatter: Floats, count: int) -> Floats:
    """What each of the first `count` variables says about the others, if all were normal."""
    across, targets = scatter[:count, count:], scatter[count:, count:]
    explained = (across @ np.linalg.pinv(targets, rtol=1e-6, hermitian=True) * across).sum(axis=1)
    share = explained / (scatter.diagonal()[:count] + 1e-6)
    return np.asarray(-np.log2(1 - share.clip(0, 0.999)) / 2)
