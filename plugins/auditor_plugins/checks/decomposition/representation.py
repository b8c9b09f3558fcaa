"""One fit's features φ, reduced to a few columns, and its prediction Ŷ."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

from auditor.api import Floats

_ROWS_PER_COMPONENT = 30
_MOST_PATTERNS = 32
_ROWS_PER_PATTERN = 25


def predicted(prediction: Floats, discrete: bool) -> NDArray[Any]:
    """Ŷ: the likeliest class, or the predicted value."""
    if not discrete:
        return prediction.astype(float)
    return prediction.argmax(axis=1) if prediction.ndim > 1 else (prediction > 0.5).astype(int)


def reduced_features(
    prediction: Floats, features: Floats | None, discrete: bool, components: int
) -> pd.DataFrame:
    """The score, then the leading principal components of what `features` hold beyond it.

    The score is always there, so that Ŷ is a function of φ, as the decomposition assumes.
    """
    phi = _score(prediction.astype(float), discrete)
    if features is not None:
        count = min(components, len(phi) // _ROWS_PER_COMPONENT)
        phi = np.hstack([phi, _beyond(phi, features.reshape(len(phi), -1), count)])
    frame = pd.DataFrame(phi).rename(columns=str)
    # A φ that takes only a few values is a category: any of them may go with any outcome.
    rounded = np.round(phi / np.maximum(phi.std(axis=0), 1e-9), 4)
    patterns, codes = np.unique(rounded, axis=0, return_inverse=True)
    if 2 < len(patterns) <= min(_MOST_PATTERNS, len(phi) // _ROWS_PER_PATTERN):
        frame["pattern"] = pd.Categorical(codes.ravel().astype(str))
    return frame


def _score(prediction: Floats, discrete: bool) -> Floats:
    """(rows, 1), or (rows, classes) centred log-probabilities for more than two classes."""
    if not discrete:
        return prediction[:, None]
    if prediction.ndim == 1:
        chance = prediction.clip(1e-9, 1 - 1e-9)
        return np.asarray(np.log(chance / (1 - chance))[:, None])
    logs = np.log(prediction.clip(1e-9))
    return np.asarray(logs - logs.mean(axis=1, keepdims=True))


def _beyond(score: Floats, features: Floats, count: int) -> Floats:
    features = features - features.mean(axis=0, dtype=float)
    score = score - score.mean(axis=0)
    rest = features - score @ np.linalg.lstsq(score, features, rcond=1e-6)[0]
    left, sizes, _ = randomized_svd(rest, max(1, count), random_state=0)
    # Anything smaller is the rounding of float32 features.
    return np.asarray((left * sizes)[:, sizes > 1e-4 * np.linalg.norm(features)][:, :count])
