"""A gain is that of the very remedies that were fitted, on new rows from the same sites.

Those rows give the truth. A remedy adapts to them as it would at a new site: from their inputs, or
from new outcomes, over many draws. Each case has one cause, and four sites of 500 rows. The seed
decides whether the target is binary or a number, and whether the last site is held out or each is
left out in turn.
"""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from auditor.api import Fit, FitRequest, Predictions, Section, Site, Split, balancing_weights
from auditor.engine.data.splits import make_splits
from auditor.testing import make_context, make_dataset
from auditor.testing.in_process import section_after_steps
from auditor_plugins.checks.remedies import Remedies
from benchmarks.checks.truths._replay import reading

CAUSES = (
    "base rate",
    "calibration",
    "unstable column",
    "gain and offset",
    "confounder",
    "case mix",
    "none",
)
_COLUMNS = ["x1", "x2", "x3", "x4", "x5"]
_EFFECTS = np.array([1.0, -0.8, 0.5, 0.0, 0.0])
_SITES, _ROWS, _NEW_ROWS, _DRAWS = 4, 500, 15_000, 20


@dataclass(frozen=True)
class Case:
    cause: str
    supplied: bool
    binary: bool
    holdout: bool

    def rows(self, site: int | None, count: int, rng: np.random.Generator) -> pd.DataFrame:
        """With `site` None, those of the place where the user's model was made."""

        def at(cause: str, values: list[float], otherwise: float = 0.0) -> float:
            return values[site] if self.cause == cause and site is not None else otherwise

        x, z = rng.normal(size=(count, 5)), rng.normal(size=count)
        x[:, 0] += at("case mix", [-0.8, 0, 0.4, 1.4])
        margin = x @ _EFFECTS
        if self.cause == "case mix":
            margin += 0.3 * (1 - x[:, 0] ** 2)
        if self.cause == "confounder":
            margin, x[:, 4] = margin + 1.5 * z, z + 0.5 * x[:, 4]
        if not self.supplied:
            slope, level = at("calibration", [1.2, 0.8, 1, 0.5], 1), [0.6, -0.5, 0, -1]
            margin = slope * margin + at("calibration", level)
        noise = rng.logistic(size=count) if self.binary else 1.5 * rng.normal(size=count)
        y = (margin + noise > 0).astype(float) if self.binary else margin + noise
        if self.cause == "base rate":
            level = at("base rate", [0.6, -0.4, 0.2, -1.4])
            y = 1.0 * (rng.random(count) < expit(level)) if self.binary else level + noise / 1.5
            x += np.outer(y, _EFFECTS) * (1 if self.binary else 0.6)
        if self.cause == "unstable column":
            signal = 2 * y - 1 if self.binary else y / 2
            x[:, 4] += at("unstable column", [1.2, 0.2, 0.9, -0.6], 0.9) * signal
        gain = at("gain and offset", [1, 1.3, 0.8, 1.8], 1)
        x = gain * x + at("gain and offset", [0, -0.4, 0.3, 1]) * np.array([1, -0.5, 1, 0.5, -1])
        return pd.DataFrame(x, columns=_COLUMNS).assign(z=z, y=y, site=site)

    def score(self, frame: pd.DataFrame) -> np.ndarray:
        """The user's model: a regression that was fitted on many rows elsewhere."""
        model = _model(replace(self, holdout=False))
        margin = frame[_COLUMNS].to_numpy() @ model.coef_.ravel() + model.intercept_
        margin = 1.7 * margin + 0.5 if self.cause == "calibration" else margin
        return expit(margin) if self.binary else margin

    def table(self, seed: int, rows: int = _ROWS) -> pd.DataFrame:
        rng = np.random.default_rng(seed)
        return pd.concat([self.rows(site, rows, rng) for site in range(_SITES)], ignore_index=True)

    @property
    def roles(self) -> dict:
        confounders = ("z",) if self.cause in ("confounder", "none") else ()
        return {
            "target": "y",
            "environment": "site",
            "covariates": tuple(_COLUMNS),
            "confounders": confounders,
            "holdout": (str(_SITES - 1),) * self.holdout,
        }


@cache
def _model(case: Case):
    frame = case.rows(None, 100_000, np.random.default_rng(12345))
    learner = LogisticRegression(C=1e4) if case.binary else LinearRegression()
    return learner.fit(frame[_COLUMNS].to_numpy(), frame.y)


def case_of(cause: str, supplied: bool, seed: int) -> Case:
    return Case(cause, supplied, binary=seed % 2 == 0, holdout=seed // 2 % 2 == 0)


def tried(case: Case, seed: int) -> tuple[Section, dict[str, float]]:
    """The check's section when it tries every remedy, and the true gain of each."""
    frame = case.table(seed)
    data = make_dataset(frame, trained_on="none" if case.supplied else None, **case.roles)
    context = make_context(seed=seed, settings={"refit": {"backbone": "identity"}})
    context.splits = make_splits(data, seed).splits
    request, models = FitRequest("own" if case.supplied else "linear"), {}
    if case.supplied:
        data = replace(data, supplied=("own",))
        everywhere = Split("id", (), np.arange(0), np.arange(len(data)))
        fits = [Fit(everywhere, {"prediction": case.score(frame)}, {})]
    else:
        fits = []
        for split in context.splits:
            model = context.method("linear").fit(data.take(split.train), context)
            fits.append(Fit(split, model.predict(data.take(split.test)), {}))
            models |= {split.left_out: model} if split.kind == "ood" else {}
    context.predictions[request] = Predictions(request, tuple(fits), case.supplied)

    remedies, fitted = context.remedies(), {}
    for remedy in remedies:
        remedy.fit = partial(_recorded, remedy.fit, fitted.setdefault(remedy.id, []))
    context.remedies = lambda: remedies
    section = section_after_steps(Remedies(), data, context)

    rng, truths = np.random.default_rng([seed, 1]), {}
    sites = [split.left_out[0] for split in context.splits if split.kind == "ood"]
    new = [_NewSite.of(case, data, site, models.get((site,)), rng) for site in sites]
    stated = {(m.name, m.remedy): m.value for m in section.measures}
    for remedy in (each for each in remedies if ("remedy_gain", each.id) in stated):
        each_site = 2 if remedy.site_needs == "retraining" else 1
        saved = [
            np.mean([site.saved(remedy, fit, rng) for fit in own], axis=0)
            for k, site in enumerate(new)
            if (own := fitted[remedy.id][k * each_site : (k + 1) * each_site])
        ]
        weights = None
        # With a holdout, the training sites' rows are balanced too. Here all have one law.
        if stated.get(("balanced_remedy_gain", remedy.id)) == stated["remedy_gain", remedy.id]:
            weights = np.concatenate([balancing_weights(site.rows).weights for site in new])
        truths[remedy.id] = float(np.average(np.concatenate(saved), weights=weights))
    return section, truths


def _recorded(fit, record, training, context):
    record.append(fit(training, context))
    return record[-1]


@dataclass(frozen=True)
class _NewSite:
    rows: object
    prediction: np.ndarray

    @classmethod
    def of(cls, case, data, site, model, rng):
        frame = case.rows(site, _NEW_ROWS // (1 if case.holdout else _SITES), rng)
        like = data.take(np.full(len(frame), np.flatnonzero(data.environment == site)[0]))
        y, numbers = frame.y.to_numpy().astype(data.y.dtype), np.arange(len(frame))
        x, z = frame[_COLUMNS], frame[data.z.columns]
        rows = replace(like, x=x, z=z, y=y, unit=numbers, row=numbers)
        return cls(rows, case.score(frame) if case.supplied else model.predict(rows)["prediction"])

    def saved(self, remedy, fitted, rng) -> np.ndarray:
        """Each row's fall in loss. The few rows whose outcomes are drawn are scored too."""
        rows, losses = self.rows, []
        if fitted is None:
            return np.zeros(len(rows))
        for _ in range(_DRAWS if remedy.site_needs == "outcomes" else 1):
            drawn = rng.permutation(len(rows)) < Remedies().settings.outcomes
            y = np.where(drawn, rows.y, np.nan) if remedy.site_needs == "outcomes" else None
            adapted = fitted.adapt(Site(rows.without_target(), self.prediction, y))
            mended = adapted.predict(rows.without_target(), self.prediction)
            losses.append(rows.task.loss(rows.y, mended))
        return rows.task.loss(rows.y, self.prediction) - np.mean(losses, axis=0)


def readings(cause: str, supplied: bool, seed: int):
    section, truths = tried(case_of(cause, supplied, seed), seed)
    for each in section.measures:
        if each.name == "remedy_gain":
            yield reading(each, truths[each.remedy], each.remedy)


CASES = {
    f"{cause}, {'own score' if supplied else 'linear'}": partial(readings, cause, supplied)
    for cause in CAUSES
    for supplied in (True, False)
}
