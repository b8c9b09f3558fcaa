"""Tables whose verdicts are easy to get wrong. Each docstring gives the truth.

The target is `outcome`, the environment `site`, and a user's predictions are `model`. Inputs are
standard normal unless a table says otherwise.
"""

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit, logit
from sklearn.ensemble import ExtraTreesClassifier

from benchmarks.audit.verdicts.covariates import public_table
from benchmarks.audit.verdicts.outcomes import FAMILIES

_BINARY = FAMILIES["binary"]


def _cohort(rng: Generator, per_site: int, sites: str = "AB", inputs: int = 4) -> pd.DataFrame:
    site = rng.permutation(np.repeat(list(sites), per_site))
    columns = {f"input_{at}": rng.standard_normal(len(site)) for at in range(1, inputs + 1)}
    return pd.DataFrame(columns | {"site": site})


def _at_rate(effect: pd.Series, rate: float) -> pd.Series:
    """The log odds with this effect under which the outcome has this rate."""
    return effect + _BINARY.offset(effect.to_numpy(), rate)


def _at_b(table: pd.DataFrame, value: float, elsewhere: float = 0.0) -> np.ndarray:
    return np.where(table.site == "B", value, elsewhere)


def silenced_alarm(rng: Generator) -> pd.DataFrame:
    """At B the alarm's score runs low, and its sensitivity falls from about 65% to 5%."""
    table = _cohort(rng, 10_000)
    log_odds = _at_rate(1.8 * table.input_1, 0.02)
    alarm = log_odds > logit(0.05) + _at_b(table, 3)
    return table.assign(outcome=_BINARY.draw(log_odds, rng), model=alarm.astype(int))


def doubled_odds(rng: Generator, rate: float, sites: str) -> pd.DataFrame:
    """The odds at B are twice those of the other sites."""
    table = _cohort(rng, 30_000 // len(sites), sites)
    log_odds = _at_rate(0.7 * table.input_1, rate) + _at_b(table, np.log(2))
    return table.assign(outcome=_BINARY.draw(log_odds, rng))


def cancelling_sites(rng: Generator) -> pd.DataFrame:
    """B's rate is a quarter of A's, and C's is so high that the two together have A's."""
    table = _cohort(rng, 3000, "ABC")
    rate = 0.1 * table.site.map({"A": 1, "B": 1 / 4, "C": 7 / 4})
    return table.assign(outcome=rng.binomial(1, rate))


def case_control(rng: Generator) -> pd.DataFrame:
    """Unrecorded frailty differs by site and drives inputs and outcome. Each site then enrols as
    many controls as cases, which leaves no label shift."""
    table = _cohort(rng, 20_000)
    frailty = rng.normal(_at_b(table, 1, -1))
    table[["input_1", "input_2"]] += frailty[:, None]
    table["outcome"] = _BINARY.draw(2 * frailty + table.input_3 - table.input_1 / 2, rng)
    return table.groupby(["site", "outcome"]).head(1500).sample(frac=1, random_state=rng)


def near_copy(rng: Generator) -> pd.DataFrame:
    """`triage` repeats the outcome in 96% of the rows."""
    table = _cohort(rng, 2500)
    outcome = _BINARY.draw(_at_rate(table.input_1, 0.3), rng)
    urgent = rng.random(len(table)) < np.where(outcome, 0.96, 0.04)
    return table.assign(outcome=outcome, triage=np.where(urgent, "urgent", "routine"))


def tripled_percent(rng: Generator) -> pd.DataFrame:
    """The model gives percentages, three times the true risk."""
    table = _cohort(rng, 4000)
    risk = expit(_at_rate(table.input_1 / 2, 0.08))
    percent = np.minimum(3 * 100 * risk, 99).round(1)
    return table.assign(outcome=rng.binomial(1, risk), model=percent)


def understated_rare_risk(rng: Generator) -> pd.DataFrame:
    """The model has an AUC of 0.78 for an outcome of 1%, and gives a seventh of the true risk."""
    table = _cohort(rng, 15_000)
    risk = expit(_at_rate(1.1 * table.input_1, 0.01))
    return table.assign(outcome=rng.binomial(1, risk), model=risk / 7)


def tripled_base_rate(rng: Generator) -> pd.DataFrame:
    """The outcome is three times as common at B. Cases, and controls, look alike at both sites."""
    table = _cohort(rng, 10_000)
    table["outcome"] = rng.binomial(1, _at_b(table, 0.03, 0.01))
    table[["input_1", "input_2"]] += np.outer(table.outcome, [1, 0.6])
    return table


def same_ranking(rng: Generator) -> pd.DataFrame:
    """The model knows each site's intercept, so its AUC is higher over sites than within any."""
    table = _cohort(rng, 3000, "ABCDE")
    risk = expit(table.input_1 + table.site.map({"A": 0, "B": 1.6, "C": 0.8, "D": -0.8, "E": -1.6}))
    return table.assign(outcome=rng.binomial(1, risk), model=risk)


def halves_of_a_series(rng: Generator) -> pd.DataFrame:
    """A and B are the halves of one stationary autoregression."""
    memory, rows = 0.95, 3000
    series = rng.standard_normal((rows, 5))
    for at in range(1, rows):
        series[at] = memory * series[at - 1] + np.sqrt(1 - memory**2) * series[at]
    table = pd.DataFrame(series, columns=["input_1", "input_2", "input_3", "input_4", "outcome"])
    table["outcome"] += table.input_1 + table.input_2
    return table.assign(site=np.where(table.index < rows / 2, "A", "B"))


def three_models(rng: Generator) -> pd.DataFrame:
    """`age` causes the outcome and shows in `input_1`. `blind` is independent of age, `indirect`
    reads it from that input, and `direct` uses it."""
    table = _cohort(rng, 5000, "A").drop(columns="site")
    age, revealed = rng.standard_normal(len(table)), 0.55
    table["input_1"] = revealed * age + np.sqrt(1 - revealed**2) * table.input_1
    return table.assign(
        age=age,
        outcome=_BINARY.draw(1.5 * (table.input_2 + age), rng),
        blind=expit(1.1 * table.input_2),
        indirect=expit(1.2 * (table.input_2 + revealed * table.input_1)),
        direct=expit(table.input_2 + np.where(age > 0, 2, 0)),
    )


def site_is_the_signal(rng: Generator) -> pd.DataFrame:
    """The inputs show the site, the site predicts the outcome, and there is nothing else."""
    table = _cohort(rng, 300, inputs=20)
    table[table.columns.drop("site")] += _at_b(table, 2)[:, None]
    return table.assign(outcome=rng.binomial(1, _at_b(table, 0.85, 0.15)))


def tagged_consequence(rng: Generator) -> pd.DataFrame:
    """`follow_up` is caused by the outcome and an input, so controlling for it does harm."""
    table = _cohort(rng, 3000, "A").drop(columns="site")
    table["outcome"] = rng.normal(table.input_1 + table.input_2)
    return table.assign(follow_up=rng.normal(table.outcome + table.input_1))


def graded_intercepts(rng: Generator) -> pd.DataFrame:
    """Eight small sites, whose log odds span 1.2 in even steps."""
    table = _cohort(rng, 125, "ABCDEFGH", inputs=8)
    step = table.site.astype("category").cat.codes / 7 - 0.5
    log_odds = 1.2 * step + table.input_1 + 0.6 * table.input_2
    return table.assign(outcome=_BINARY.draw(log_odds, rng))


def reversed_skewed(rng: Generator) -> pd.DataFrame:
    """A log-normal outcome, on which the inputs' effect at B is the opposite of that at A."""
    table = _cohort(rng, 3000)
    effect = table[["input_1", "input_2", "input_3"]].sum(axis=1) * _at_b(table, -0.6, 0.6)
    return table.assign(outcome=400 * rng.lognormal(effect, 1.3))


def memorised(rng: Generator) -> pd.DataFrame:
    """The model was fitted to these very rows, and has learned their noise."""
    table = _cohort(rng, 4000)
    inputs, outcome = table.drop(columns="site"), _BINARY.draw(table.input_1 / 2, rng)
    forest = ExtraTreesClassifier(30, bootstrap=True, random_state=rng.integers(2**31))
    return table.assign(outcome=outcome, model=forest.fit(inputs, outcome).predict(inputs))


def ten_grades(rng: Generator) -> pd.DataFrame:
    """The outcome is a rating from 1 to 10."""
    table = _cohort(rng, 750)
    rating = rng.normal(5.5 + 1.5 * table.input_1, 1.5)
    return table.assign(outcome=rating.round().clip(1, 10).astype(int))


def outcome_stuck(rng: Generator) -> pd.DataFrame:
    """In the last four months of two years, every outcome was recorded as 1."""
    table = _cohort(rng, 2500)
    admitted = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(730, size=5000), "D")
    outcome = _BINARY.draw(_at_rate(table.input_1, 0.3), rng) | (admitted >= "2022-09-01")
    return table.assign(outcome=outcome, admitted=admitted.strftime("%Y-%m-%d"))


def capped_gains(rng: Generator) -> pd.DataFrame:
    """`gains` is 0 in 92% of the rows and capped at 99999. Every capped row has the outcome."""
    table = _cohort(rng, 10_000)
    kind = rng.choice(["none", "some", "capped"], len(table), p=[0.92, 0.075, 0.005])
    amount = rng.lognormal(8.7, 0.7, len(table)).clip(100, 42_000).round()
    gains = np.select([kind == "some", kind == "capped"], [amount, 99_999]).astype(int)
    outcome = _BINARY.draw(table.input_1 - 1.5 + gains / 5000, rng) | (kind == "capped")
    return table.assign(gains=gains, outcome=outcome)


def age_by_site(rng: Generator) -> pd.DataFrame:
    """The outcome is age, and sites recruit different ages. No site changes the inputs."""
    table = _cohort(rng, 250, "ABCD", inputs=8)
    age = rng.normal(table.site.map({"A": 28, "B": 42, "C": 56, "D": 70}), 8)
    table[table.columns.drop("site")] += (age[:, None] - 49) / 32
    return table.assign(outcome=age.round(1))


def older_new_site(rng: Generator) -> pd.DataFrame:
    """B is older, so a prediction averaged over A's ages is about 0.13 too low there. One that is
    given each row's own age has no bias."""
    table = _cohort(rng, 1200)
    age = rng.normal(_at_b(table, 0.75))
    return table.assign(age=age, outcome=_BINARY.draw(table.input_1 + age - 0.3, rng))


def worse_than_constant(rng: Generator) -> pd.DataFrame:
    """The model's R² is −0.6."""
    table = _cohort(rng, 1500)
    return table.assign(outcome=rng.normal(table.input_1 / 4), model=0.8 * table.input_2)


def reversed_relation(rng: Generator) -> pd.DataFrame:
    """A model that is trained at A does far worse at B than always predicting the same."""
    table = _cohort(rng, 1000)
    return table.assign(outcome=rng.normal(table.input_1 * _at_b(table, -1, 1)))


def slight_covariate_shift(rng: Generator) -> pd.DataFrame:
    """One input differs by 0.32 standard deviations, or 0.018 bits. The sites overlap almost
    wholly."""
    table = _cohort(rng, 10_000)
    table["input_1"] += _at_b(table, 0.32)
    return table.assign(outcome=_BINARY.draw(table.input_2, rng))


def bikes(_: Generator) -> pd.DataFrame:
    return public_table("bike_sharing/hour.csv")


def bikes_by_random_days(rng: Generator) -> pd.DataFrame:
    """Whole days go to A or B by lot, so the sites differ only by chance."""
    table = bikes(rng)
    day, days = pd.factorize(table.dteday)
    return table.assign(site=rng.choice(["A", "B"], len(days))[day])


def stroke_trial(_: Generator) -> pd.DataFrame:
    return public_table("ist/ist.csv.gz")
