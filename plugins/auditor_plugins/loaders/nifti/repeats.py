"""Finds scans of one person, by the fine structure in which each departs from the average."""

import numpy as np

from auditor.api import Floats, Ints, Mask
from auditor_plugins.loaders.nifti.interpolation import Voxels
from auditor_plugins.loaders.nifti.records import FEWEST_TO_COMPARE

_SAME_SCAN = 0.995
_SAME_PERSON = 0.45
_DEVIATIONS = 8
_FOLDS = 3
_MOST_PATTERNS = 30
_LEAST_PERSONAL = 0.2
_ROWS_AT_ONCE = 512


def alike_pairs(details: list[Voxels | None]) -> tuple[tuple[int, int, bool], ...]:
    """Each scan with an earlier one of the same person, and whether the two are even one scan."""
    known = [at for at, each in enumerate(details) if each is not None]
    if len(known) < FEWEST_TO_COMPARE:
        return ()
    table = np.ma.masked_invalid(np.array([details[at] for at in known]))
    scores = ((table - table.mean(axis=0)) / (table.std(axis=0) + 1e-4)).filled(0)
    scores = _unit_length(scores.clip(-3, 3).astype(np.float32))
    earlier, likeness = _nearest_earlier(scores)
    later = np.flatnonzero(likeness > _SAME_PERSON)
    if len(later):
        later = later[_still_alike(scores, later, earlier[later])]
    return tuple((known[at], known[earlier[at]], bool(likeness[at] > _SAME_SCAN)) for at in later)


def _unit_length(scores: Floats) -> Floats:
    return np.asarray(scores / np.linalg.norm(scores, axis=1, keepdims=True).clip(1e-6))


def _nearest_earlier(scores: Floats) -> tuple[Ints, Floats]:
    """For each row, the earlier one that it is most correlated with, and that correlation."""
    nearest, likeness = [], []
    for start in range(0, len(scores), _ROWS_AT_ONCE):
        stop = start + _ROWS_AT_ONCE
        block = np.tril(scores[start:stop] @ scores[:stop].T, start - 1)
        nearest.append(block.argmax(axis=1))
        likeness.append(block.max(axis=1))
    return np.concatenate(nearest), np.concatenate(likeness)


def _still_alike(scores: Floats, first: Ints, second: Ints) -> Mask:
    """Which pairs are far more alike than strangers, once what many scans share is taken out.

    A site's contrast or the signs of age say nothing of who it is. Such patterns are learned from
    other scans than the pair, whose own likeness would otherwise become one.
    """
    from sklearn.utils.extmath import randomized_svd

    alike, count = np.ones(len(first), bool), min(1 + len(scores) // 20, _MOST_PATTERNS)
    for fold in range(_FOLDS):
        patterns = randomized_svd(scores[fold::_FOLDS], count, random_state=0)[2]
        personal = scores - scores @ patterns.T @ patterns
        others = personal[np.arange(len(scores)) % _FOLDS != fold]
        if np.square(others).sum(axis=1).mean() < _LEAST_PERSONAL:
            return np.zeros_like(alike)  # They vary in a few ways only, as simulated ones may.
        some = _unit_length(others[:: -(-len(others) // _ROWS_AT_ONCE)])
        spread = 1.48 * np.median(np.abs((some @ some.T)[np.triu_indices(len(some), 1)]))
        likeness = (_unit_length(personal[first]) * _unit_length(personal[second])).sum(axis=1)
        is_judge = (first % _FOLDS != fold) & (second % _FOLDS != fold)
        alike &= ~is_judge | (likeness > max(_SAME_PERSON, np.tanh(_DEVIATIONS * spread)))
    return alike
