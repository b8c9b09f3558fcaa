"""Makes a method of any scikit-learn estimator."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from auditor.api.arrays import Floats
from auditor.api.dataset import Dataset, Rows
from auditor.api.encoder import Encoder
from auditor.api.fits import Arrays
from auditor.api.needs import BASIC_TASKS, Needs, Outline
from auditor.api.plugins import Context, Method, Model
from auditor.api.stats import Task, assign_folds

_CALIBRATION_FOLDS = 3


class SklearnMethod(Method):
    """Define `classifier`, `regressor` or both: the method applies to the tasks that they cover.

    The estimator is given the covariates through `Encoder`. A `random_state` of None becomes the
    study's seed, and `n_jobs` the job's threads. To run with sampling weights and on
    survival, set `needs = Needs(WITH_SURVIVAL, covariates=1, weights=True)`. Weights then go to the
    estimator's `sample_weight`, or to that of a pipeline's last step. Without one, it is not run.
    """

    needs = Needs(BASIC_TASKS, covariates=1)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        makers = {task: _maker(Task(task)) for task in cls.needs.tasks}
        tasks = tuple(
            task
            for task, name in makers.items()
            if getattr(cls, name) is not getattr(SklearnMethod, name)
        )
        if tasks:
            cls.needs = replace(cls.needs, tasks=tasks)

    def classifier(self) -> Any:
        """An unfitted estimator. One with no `predict_proba` is calibrated by cross-validation."""
        raise NotImplementedError(f"{type(self).__name__} defines no classifier.")

    def regressor(self) -> Any:
        """An unfitted estimator of a count's or a number's mean."""
        raise NotImplementedError(f"{type(self).__name__} defines no regressor.")

    def unaware(self, study: Outline) -> str | None:
        has_weights = study.weighted or study.task == "survival"
        if (why := super().unaware(study)) or not has_weights or study.task not in self.needs.tasks:
            return why
        try:
            estimator = getattr(self, _maker(Task(study.task)))()
        except Exception:
            # Its fit will fail in the same way, which costs the audit nothing else.
            return None
        if _weight_argument(estimator, calibrated=_needs_calibration(estimator, Task(study.task))):
            return None
        return _takes_no_weights(estimator)

    def fit(self, train: Dataset, context: Context) -> Model:
        from sklearn.dummy import DummyClassifier, DummyRegressor

        encoder = Encoder.fit(train.x)
        x = encoder.transform(train.x).astype(float)
        # Some classifiers insist on labels with no gap, and a rare class may be absent here.
        seen, labels = np.unique(train.y, return_inverse=True)
        if encoder.width == 0 or len(seen) == 1:
            estimator = DummyClassifier() if train.classes else DummyRegressor()
        else:
            estimator = _configured(getattr(self, _maker(train.task))(), context)
        weights, calibrated = {}, _needs_calibration(estimator, train.task)
        if train.weight is not None:
            if not (argument := _weight_argument(estimator, calibrated)):
                raise ValueError(_takes_no_weights(estimator))
            weights[argument] = train.weight / train.weight.mean()
        if calibrated:
            estimator = _calibrated(estimator, train, context.seed)
        with _threads_only(context.threads):
            estimator.fit(x, labels if train.classes else train.y, **weights)
        columns = np.eye(len(train.classes))[seen] if train.classes else None
        return _Fitted(encoder, estimator, columns, context.threads)


@dataclass(frozen=True)
class _Fitted(Model):
    encoder: Encoder
    estimator: Any
    columns: Floats | None
    """(classes seen in training, all classes): where each of the estimator's classes belongs."""
    threads: int

    def predict(self, rows: Rows) -> Arrays:
        x = self.encoder.transform(rows.x).astype(float)
        with _threads_only(self.threads):
            if self.columns is None:
                return {"prediction": np.ravel(self.estimator.predict(x)).astype(float)}
            chances = (self.estimator.predict_proba(x) @ self.columns).clip(0, 1)
        return {"prediction": chances[:, 1] if chances.shape[1] == 2 else chances}


def _maker(task: Task) -> str:
    return "classifier" if task.link == "logit" else "regressor"


def _configured(estimator: Any, context: Context) -> Any:
    from sklearn.base import clone

    estimator = clone(estimator)
    for name, value in estimator.get_params(deep=True).items():
        parameter = name.rpartition("__")[2]
        if parameter == "random_state" and value is None:
            estimator.set_params(**{name: context.seed})
        elif parameter == "n_jobs" and value is not None:
            estimator.set_params(**{name: context.threads})
    return estimator


def _weight_argument(estimator: Any, calibrated: bool = False) -> str | None:
    """The name under which its `fit` takes weights, once it is `calibrated`, or None."""
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    # Calibration takes weights even where the estimator inside it would never see them.
    if isinstance(estimator, CalibratedClassifierCV) and estimator.estimator is not None:
        return _weight_argument(estimator.estimator, calibrated=True)
    if isinstance(estimator, Pipeline) and not calibrated:
        name, last = estimator.steps[-1]
        return (inner := _weight_argument(last)) and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def _takes_no_weights(estimator: Any) -> str:
    name = type(estimator).__name__
    if steps := getattr(estimator, "steps", None):
        name = f"pipeline with {type(steps[-1][1]).__name__}"
    return f"Its {name} takes no weights (it has no sample_weight), so its results would be wrong."


def _needs_calibration(estimator: Any, task: Task) -> bool:
    return task.link == "logit" and not hasattr(estimator, "predict_proba")


def _calibrated(estimator: Any, train: Dataset, seed: int) -> Any:
    from sklearn.calibration import CalibratedClassifierCV

    fold = assign_folds(train.unit, _CALIBRATION_FOLDS, seed, train.y)
    splits = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]
    usable = [(fitted, held) for fitted, held in splits if np.ptp(train.y[fitted])]
    return CalibratedClassifierCV(estimator, cv=usable)


def _threads_only(threads: int) -> AbstractContextManager[object]:
    """joblib's own worker processes would outlive a cancelled job."""
    from joblib import parallel_config

    manager: AbstractContextManager[object] = parallel_config("threading", n_jobs=threads)
    return manager
