"""Finds scans of one person, by the fine structure in which each departs from the average."""

import numpy as np

from auditor.api import Floats
from auditor_plugins.loaders.nifti.records import FEWEST_TO_COMPARE
from auditor_plugins.loaders.nifti.resampling import Voxels

_SAME_SCAN = 0.995
_SAME_PERSON = 0.45
_DEVIATIONS = 8
_MOST_PATTERNS = 30
_LEAST_PERSONAL = 0.2
_ROWS_AT_ONCE = 512


def alike_pairs(details: list[Voxels | None]) -> tuple[tuple[int, int, bool], ...]:
    """Each scan with an earlier one of the same person, and whether the two are even one scan."""
    from sklearn.utils.extmath import randomized_svd

    known = [at for at, each in enumerate(details) if each is not None]
    if len(known) < FEWEST_TO_COMPARE:
        return ()
    table = np.ma.masked_invalid(np.array([details[at] for at in known]))
    scores = ((table - table.mean(axis=0)) / (table.std(axis=0) + 1e-4)).filled(0)
    scores = scores.clip(-3, 3).astype(np.float32)
    # What many share, such as a site's contrast or the signs of age, says nothing of who it is.
    patterns = randomized_svd(scores, min(1 + len(known) // 20, _MOST_PATTERNS), random_state=0)[2]
    personal = scores - scores @ patterns.T @ patterns
    if np.square(personal).sum() <= _LEAST_PERSONAL * np.square(scores).sum():
        return ()
    pairs = dict.fromkeys(_close_pairs(personal, _SAME_PERSON), False)
    pairs |= dict.fromkeys(_close_pairs(scores, _SAME_SCAN), True)
    return tuple((known[later], known[earlier], same) for (later, earlier), same in pairs.items())


def _close_pairs(scores: Floats, least: float) -> list[tuple[int, int]]:
    """Each row with the earlier one most like it, if strangers are never so highly correlated."""
    unit = scores / np.linalg.norm(scores, axis=1, keepdims=True).clip(1e-6)
    some = unit[:: -(-len(unit) // _ROWS_AT_ONCE)]
    spread = 1.48 * np.median(np.abs((some @ some.T)[np.triu_indices(len(some), 1)]))
    least = max(least, np.tanh(_DEVIATIONS * spread))
    pairs = []
    for start in range(0, len(unit), _ROWS_AT_ONCE):
        stop = start + _ROWS_AT_ONCE
        earlier = np.tril(unit[start:stop] @ unit[:stop].T, start - 1)
        for row in np.flatnonzero(earlier.max(axis=1) > least):
            pairs.append((start + int(row), int(earlier[row].argmax())))
    return pairs
