"""The method `cox`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from auditor.api import (
    FEWEST_SUBJECTS,
    Arrays,
    Block,
    Context,
    Dataset,
    Encoder,
    Floats,
    Mask,
    Method,
    Model,
    ModelState,
    Needs,
    Outline,
    Rows,
    Settings,
    hookimpl,
)
from auditor.api.stats import relative_weights
from auditor.api.stats.hazards import Baseline, RiskSets, causes_in
from auditor_plugins.methods.cox.hazard_ratios import Term, hazard_ratio_table, terms_of
from auditor_plugins.methods.cox.regression import EVENTS_PER_COEFFICIENT, CoxRegression


class CoxSettings(Settings):
    follow_up: Literal["horizon", "all"] = Field(
        default="horizon",
        description="How much follow-up the coefficients learn from. All of it has more events, "
        "but needs the hazard ratios to stay the same after the horizon.",
    )
    penalty: float | None = Field(
        default=None,
        ge=0,
        description="Ridge penalty on standardised columns. Left empty, there is none unless "
        f"there are under {EVENTS_PER_COEFFICIENT} events for each coefficient, and then the data "
        "chooses it.",
        json_schema_extra={"search": [0.01, 10_000]},
    )


@dataclass(frozen=True)
class CoxModel(Model):
    encoder: Encoder
    coefficients: Floats
    """(encoded columns, causes): of the event, and of the competing event if there is one."""
    intercepts: Floats
    baseline: Baseline

    def takes_batches(self) -> bool:
        return True

    def predict(self, rows: Rows) -> Arrays:
        margins = self.encoder.transform(rows.x) @ self.coefficients + self.intercepts
        return {"prediction": self.baseline.risk(margins)}

    def state(self) -> ModelState:
        tensors = {"coefficients": self.coefficients, "intercepts": self.intercepts}
        description = {"encoder": self.encoder.model_dump(mode="json")}
        return ModelState(description, tensors | {"baseline": self.baseline.hazards})


@dataclass(frozen=True)
class FittedCoxModel(CoxModel):
    """With what its hazard ratios need. None of that is saved."""

    regression: CoxRegression
    train: Dataset
    event: Mask
    cut_at_horizon: bool

    @cached_property
    def terms(self) -> list[Term]:
        return terms_of(self.encoder, self.regression, self.train, self.event)

    def describe(self) -> Arrays:
        """An entry for each `column` and `comparison`. A `coefficient` is a log hazard ratio."""
        found = [term.log_ratio for term in self.terms]
        logs = np.reshape([(each.value, each.low, each.high) for each in found], (-1, 3))
        ratios = dict(
            zip(("hazard_ratio", "low", "high"), np.exp(logs.clip(max=700)).T, strict=True)
        )
        return ratios | {
            "column": np.array([term.column for term in self.terms], dtype=str),
            "comparison": np.array([term.comparison for term in self.terms], dtype=str),
            "coefficient": logs[:, 0],
            "standard_error": np.array([each.standard_error for each in found]),
            "penalty": np.array(self.regression.penalty),
        }

    def exhibits(self) -> list[Block]:
        if all(term.log_ratio.undefined_because for term in self.terms):
            return []
        about = [
            "Follow-up is cut at the horizon." if self.cut_at_horizon else "It uses all times."
        ]
        if len(self.intercepts) > 1:
            about.append("Ratios are cause-specific: among those who have had neither event yet.")
        events, penalised = int(self.event.sum()), self.regression.penalty > 0
        return [hazard_ratio_table(self.terms, self.train, events, about, penalised)]


class Cox(Method):
    """Proportional hazards regression, which predicts the risk of the event by the horizon."""

    id = "cox"
    title = "Cox model"
    family = "Linear models"
    needs = Needs(("survival",), covariates=1, weights=True)
    can_save = True
    uses_times = True
    has_exhibits = True
    how = (
        "Cox regression on the covariates, with indicators for categories and blanks, and Efron's "
        "rule for tied times. Unless it is set otherwise, follow-up is cut at the horizon, and "
        "there is a ridge penalty only where events are too few. The risk by the horizon comes "
        "from Breslow's baseline hazard. A competing event has a model of its own, and the two "
        "give the cumulative incidence."
    )
    assumes = (
        "Effects on the log hazard are straight lines that add up and do not change with time. "
        "Given the covariates, those who were censored had the same risk as those who stayed."
    )
    references = (
        'Cox, "Regression models and life-tables".',
        'Lin and Wei, "The robust inference for the Cox proportional hazards model".',
    )
    settings: CoxSettings

    @classmethod
    def by_default(cls, study: Outline) -> bool:
        return not study.images

    def fit(self, train: Dataset, context: Context) -> FittedCoxModel:
        assert train.follow_up is not None
        cut = self.settings.follow_up == "horizon"
        times = train.follow_up.to_horizon() if cut else train.follow_up
        weights = relative_weights(train.weight, len(train))
        causes = [RiskSets(times.time, times.status == each, weights) for each in causes_in(times)]
        encoder = Encoder.fit(train.x, long_tails=True)
        x = encoder.transform(train.x)
        fits = [
            CoxRegression.fit(x, sets, train.rows_worth_one, self.settings.penalty)
            for sets in causes
        ]
        coefficients = np.column_stack([fit.coefficients for fit in fits])
        intercepts = -fits[0].centre @ coefficients
        fewest = FEWEST_SUBJECTS * train.rows_per_subject
        baseline = Baseline.fit(times, x @ coefficients + intercepts, weights, fewest)
        return FittedCoxModel(
            encoder, coefficients, intercepts, baseline, fits[0], train, causes[0].event, cut
        )

    def restore(self, state: ModelState, context: Context) -> CoxModel:
        encoder, saved = Encoder(**state.description["encoder"]), state.tensors
        baseline = Baseline(saved["baseline"])
        return CoxModel(encoder, saved["coefficients"], saved["intercepts"], baseline)


@hookimpl
def auditor_methods() -> list[type[Method]]:
    return [Cox]
