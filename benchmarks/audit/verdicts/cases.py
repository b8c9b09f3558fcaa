"""The known cases: a table, what its user would say of it, and the right verdict."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
from numpy.random import Generator

from benchmarks.audit.verdicts import case_tables as tables
from benchmarks.audit.verdicts.conditions import (
    Condition,
    answer,
    concern,
    measure,
    never,
    ordinary_model_not_passed,
    read_as,
    refit_advised_only_with_its_condition,
    refit_not_advised,
    reported,
    silent_on,
    where_likelihood_ratio_rejects,
)


@dataclass(frozen=True)
class Case:
    table: Callable[[Generator], pd.DataFrame]
    choices: dict[str, Any]
    """Keywords of `auditor.audit`."""
    checks: tuple[str, ...]
    """Those that the verdict needs. With none, all that can raise a concern."""
    conditions: list[Condition]
    seeded: bool = True


_PLAIN = {"target": "outcome"}
_SITES = _PLAIN | {"environment": "site"}
_NEW_SITE = _SITES | {"holdout": ("B",)}
_MODEL = {"predictions": ("model",), "trained_on": "none"}
_THREE_MODELS = _PLAIN | {
    "predictions": ("blind", "indirect", "direct"),
    "trained_on": "none",
    "confounders": ("age",),
}
_BIKES = {"target": "cnt", "ignore": ("instant", "dteday", "casual", "registered")}

_SKILL = ("performance", "comparison", "calibration")
_DROP = ("performance", "attribution")
_CONFOUNDING = ("control", "reliance")

_FAILS_ELSEWHERE = answer("transfer", "concern")
_HOLDS_UP = answer("transfer", "clear", "inconclusive")
_NO_DROP = [reported("performance-drop"), never("concern", "performance-drop")]
_DATA_NOT_PASSED = [answer("data", "concern", "inconclusive"), silent_on("no fault was found")]
_EACH_MODEL_JUDGED = [
    answer("confounding", "clear", "inconclusive", method="blind"),
    answer("confounding", "concern", method="indirect"),
    answer("confounding", "concern", method="direct"),
]

CASES = {
    "silenced-alarm": Case(
        tables.silenced_alarm,
        _NEW_SITE | _MODEL,
        _DROP,
        [concern("performance-drop"), answer("transfer", "concern", saying="sensitivity")],
    ),
    "rare-outcome-doubles": Case(
        partial(tables.doubled_odds, rate=0.009, sites="AB"),
        _SITES,
        ("shift",),
        [concern("label-shift"), _FAILS_ELSEWHERE],
    ),
    "one-site-in-ten": Case(
        partial(tables.doubled_odds, rate=0.33, sites="ABCDEFGHIJ"),
        _SITES,
        ("shift",),
        [concern("label-shift"), answer("transfer", "concern", saying='"B"')],
    ),
    "cancelling-sites": Case(
        tables.cancelling_sites,
        _SITES | {"holdout": ("B", "C")},
        ("shift",),
        [concern("label-shift"), _FAILS_ELSEWHERE],
    ),
    "case-control": Case(
        tables.case_control,
        _SITES,
        ("shift",),
        [never("clear", "hidden-confounding"), _FAILS_ELSEWHERE],
    ),
    "near-copy": Case(
        tables.near_copy, _SITES, ("data",), [reported("leak", feature="triage"), *_DATA_NOT_PASSED]
    ),
    # The mean risk is 0.08, so the bias is 0.16.
    "tripled-percent": Case(
        tables.tripled_percent,
        _SITES | _MODEL,
        _SKILL,
        [
            measure("bias", 0.12, 0.2),
            concern("miscalibration"),
            answer("performance", "concern", saying="too high"),
        ],
    ),
    "tripled-percent-stated": Case(
        tables.tripled_percent,
        _SITES | _MODEL | {"scale": {"model": "percent"}},
        _SKILL,
        [measure("bias", 0.12, 0.2), concern("miscalibration"), answer("performance", "concern")],
    ),
    # Its score carries about 0.008 bits.
    "understated-rare-risk": Case(
        tables.understated_rare_risk,
        _SITES | _MODEL,
        (*_SKILL, "decomposition"),
        [
            never("concern", "collapsed"),
            concern("miscalibration"),
            silent_on("learned (next to )?nothing"),
            measure("predictive_information", 0.003, 0.015),
        ],
    ),
    "tripled-base-rate": Case(
        tables.tripled_base_rate,
        _NEW_SITE,
        ("shift", *_DROP),
        [concern("label-shift"), *_NO_DROP, silent_on("mostly from a changed relation")],
    ),
    "same-ranking": Case(
        tables.same_ranking, _SITES | _MODEL | {"holdout": ("A",)}, _DROP, _NO_DROP
    ),
    "halves-of-a-series": Case(
        tables.halves_of_a_series,
        _NEW_SITE,
        (),
        [never("concern", "concept-shift"), *_NO_DROP, _HOLDS_UP, reported("dependent-rows")],
    ),
    "three-models": Case(tables.three_models, _THREE_MODELS, _CONFOUNDING, _EACH_MODEL_JUDGED),
    "three-models-and-refit": Case(
        tables.three_models,
        _THREE_MODELS | {"methods": ("refit",)},
        _CONFOUNDING,
        [*_EACH_MODEL_JUDGED, concern("omitted-variable-bias", method="indirect")],
    ),
    "site-is-the-signal": Case(
        tables.site_is_the_signal,
        _PLAIN | {"confounders": ("site",)},
        ("comparison", *_CONFOUNDING),
        [
            concern("confounded-skill"),
            ordinary_model_not_passed,
            silent_on('do not use (the )?"?refit'),
        ],
    ),
    "tagged-consequence": Case(
        tables.tagged_consequence,
        _PLAIN | {"confounders": ("follow_up",)},
        ("comparison", *_CONFOUNDING),
        [refit_advised_only_with_its_condition],
    ),
    "graded-intercepts": Case(
        tables.graded_intercepts,
        _SITES,
        ("shift",),
        [where_likelihood_ratio_rejects(concern("label-shift", "concept-shift"))],
    ),
    "reversed-skewed": Case(
        tables.reversed_skewed, _NEW_SITE, _DROP, [concern("performance-drop"), _FAILS_ELSEWHERE]
    ),
    "bikes-earlier-year": Case(
        tables.bikes,
        _BIKES | {"environment": "yr", "holdout": ("0",)},
        _DROP,
        [
            concern("performance-drop", method="linear"),
            never("clear", "performance-drop"),
            _FAILS_ELSEWHERE,
        ],
        seeded=False,
    ),
    "bikes-random-days": Case(
        tables.bikes_by_random_days,
        _BIKES | {"environment": "site"},
        ("shift", "performance"),
        [never("concern", "covariate-shift"), *_NO_DROP, _HOLDS_UP],
    ),
    "bikes-part-of-target": Case(
        tables.bikes,
        _BIKES | {"environment": "yr", "ignore": ("instant", "dteday", "casual")},
        ("data",),
        [reported("leak", feature="registered"), *_DATA_NOT_PASSED],
        seeded=False,
    ),
    "hospital-within-country": Case(
        tables.stroke_trial,
        {
            "target": "dead_or_dependent",
            "environment": "COUNTRY",
            "predictions": ("EXPDD",),
            "ignore": ("TD", "DIED"),
        },
        ("features",),
        [never("concern", "reversal", "unstable-feature", feature="HOSPNUM")],
        seeded=False,
    ),
    "memorised": Case(
        tables.memorised,
        _SITES | {"predictions": ("model",)},
        (),
        [
            answer("performance", "concern", "inconclusive"),
            answer("transfer", "concern", "inconclusive"),
            never("clear", "performance-drop", "beats-constant"),
        ],
    ),
    "ten-grades": Case(tables.ten_grades, _SITES, ("data",), [read_as("ordinal")]),
    "outcome-stuck": Case(tables.outcome_stuck, _SITES, ("data",), _DATA_NOT_PASSED),
    "capped-gains": Case(
        tables.capped_gains,
        _SITES,
        ("data",),
        [never("concern", "placeholder"), silent_on("probably[^.]*missing")],
    ),
    "age-by-site": Case(
        tables.age_by_site,
        _SITES | {"confounders": ("site",)},
        ("comparison", *_CONFOUNDING),
        [refit_not_advised],
    ),
    "refit-at-an-older-site": Case(
        tables.older_new_site,
        _NEW_SITE | {"confounders": ("age",), "methods": ("refit",)},
        ("calibration",),
        [measure("bias", -0.2, -0.06, method="refit", split="ood")],
    ),
    "worse-than-constant": Case(
        tables.worse_than_constant,
        _SITES | _MODEL,
        _SKILL,
        [concern("collapsed"), silent_on("no clear difference")],
    ),
    "worse-than-constant-elsewhere": Case(
        tables.reversed_relation,
        _NEW_SITE,
        ("comparison",),
        [never("clear", "recommendation"), silent_on("no clear difference in favour")],
    ),
    "slight-covariate-shift": Case(
        tables.slight_covariate_shift,
        _SITES,
        ("data", "shift"),
        [concern("covariate-shift"), never("concern", "poor-overlap"), silent_on("unlike most")],
    ),
    "quick-with-confounder": Case(
        tables.three_models,
        _THREE_MODELS | {"preset": "quick"},
        (),
        [
            answer(
                "confounding",
                "not_applicable",
                "inconclusive",
                "concern",
                method="direct",
                saying='"age"',
            )
        ],
    ),
}
