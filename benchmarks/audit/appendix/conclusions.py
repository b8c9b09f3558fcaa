"""The paper's conclusions, and the rule by which each is judged. The rules predate the results.

Every interval is Student's 95% interval over independent tables. A claim that a difference is
positive held if its interval lies above 0, and did not hold if it lies below 0, or within what is
negligible of 0. Otherwise we could not tell. A claim of several parts did not hold if one part did
not, and held if all did.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import pandas as pd
from scipy import stats

from auditor.api import Estimate, format_estimate
from benchmarks.audit.appendix.experiments import FAMILIES

HELD, FAILED, UNSURE = "held", "did not hold", "could not tell"
# What is negligible: in bits, as a share of the error, and in points of accuracy or of its share.
BITS, SHARE, POINTS = 0.01, 0.01, 1.0
_RISING = {"mse": -1, "conditional_informativeness": 1, "feature_shift": 1, "concept_shift": -1}


@dataclass(frozen=True)
class Conclusion:
    figure: str
    claim: str
    measured: str
    verdict: str


def _mean(values: pd.Series) -> Estimate:
    return Estimate.normal(values.mean(), stats.sem(values), len(values), len(values))


def _is_positive(gain: Estimate, negligible: float) -> str:
    if gain.low > 0:
        return HELD
    return FAILED if gain.high < 0 or max(-gain.low, gain.high) < negligible else UNSURE


def _all(verdicts: list[str]) -> str:
    return next(each for each in (FAILED, UNSURE, HELD) if each in verdicts)


def _by_level(fits: pd.DataFrame, name: str) -> pd.DataFrame:
    return fits.pivot(index="seed", columns="level", values=name).dropna()


def better_proxies(fits: pd.DataFrame, figure: str, first: int, last: int) -> Iterator[Conclusion]:
    """From the level with the least information to that with the most, each measure moves the
    paper's way. Variation is zero if it is negligible at every level."""
    for setting, own in fits.groupby("setting"):
        label = f"{figure}, {setting}"
        for name, sign in _RISING.items():
            values = _by_level(own, name)
            change = _mean(values[last] - values[first])
            negligible = SHARE * values[first].mean() if name == "mse" else BITS
            yield Conclusion(
                label,
                f"{name} {'rises' if sign > 0 else 'falls'}",
                f"{values[first].mean():.3f} to {values[last].mean():.3f}, a change of "
                + format_estimate(change),
                _is_positive(change * sign, negligible),
            )
        each = [_mean(values) for _, values in _by_level(own, "variation").items()]
        most = max(each, key=lambda estimate: estimate.value)
        verdict = _all([_is_positive(BITS - estimate, 0) for estimate in each])
        yield Conclusion(label, "variation stays zero", f"up to {format_estimate(most)}", verdict)


def overlap(fits: pd.DataFrame) -> Iterator[Conclusion]:
    """Each claim is that one held-out error is below another. Its gain is the share of the other's
    error that is saved."""
    errors = {setting: _by_level(own, "mse") for setting, own in fits.groupby("setting")}

    def lower(figure: str, claim: str, better: pd.Series, worse: pd.Series) -> Conclusion:
        saved = _mean((1 - better / worse).dropna())
        measured = f"{better.mean():.2f} against {worse.mean():.2f}, saving "
        measured += f"{format_estimate(100 * saved)}%"
        return Conclusion(figure, claim, measured, _is_positive(saved, SHARE))

    for method, first in {"mlp": 18, "xgboost": 20}.items():
        low, high = (errors[f"{amount} overlap, {method}"] for amount in ("low", "high"))
        for better, worse in [
            ("statistics", "X"),
            *product(("noisy proxies", "clean proxies"), ("X", "statistics")),
            ("U", "X"),
        ]:
            claim = f"at low overlap, {better} beat {worse}"
            yield lower(f"D{first}, {method}", claim, low[better], low[worse])
        for level in low:
            claim = f"with {level}, high overlap beats low"
            yield lower(f"D{first + 1}, {method}", claim, high[level], low[level])


def families(fits: pd.DataFrame) -> Iterator[Conclusion]:
    """The ERM family has the higher mean share of each table's best accuracy. Where there are
    anti-causal columns it is resilient: behind neither family by more than is negligible.

    No method dominates if none is within a negligible distance of the leader in every setting. One
    does if it leads in all. That goes by means over the seeds, with no interval.
    """
    table = fits.pivot(index=["setting", "level", "seed"], columns="method", values="accuracy")
    accuracy = 100 * table.dropna()
    shares = 100 * accuracy.div(accuracy.max(axis=1), axis=0)
    means = pd.DataFrame({name: shares[ids].mean(axis=1) for name, ids in FAMILIES.items()})
    for claim, own, allowed in [
        ("has a higher share of the best accuracy than", means, 0),
        ("with anti-causal columns keeps up with", means.query("level < 1"), POINTS),
    ]:
        for other in list(FAMILIES)[1:]:
            lead = _mean(own["ERM"] - own[other])
            measured = f"{own['ERM'].mean():.1f}% against {own[other].mean():.1f}%, a lead of "
            measured += f"{format_estimate(lead)} on {len(own)} tables"
            verdict = _is_positive(lead + allowed, 0 if allowed else POINTS)
            yield Conclusion("D22", f"ERM {claim} {other}", measured, verdict)
    by_setting = accuracy.groupby(["setting", "level"]).mean()
    furthest = by_setting.rsub(by_setting.max(axis=1), axis=0).max()
    yield Conclusion(
        "D23, D24",
        "no method dominates",
        f"leaders: {', '.join(by_setting.idxmax(axis=1))}. The steadiest, {furthest.idxmin()}, is "
        f"up to {furthest.min():.1f} points behind",
        HELD if furthest.min() > POINTS else UNSURE if furthest.min() else FAILED,
    )


RULES = {
    "proxy_noise": lambda fits: better_proxies(fits, "D16", 2, 0),
    "confounders": lambda fits: better_proxies(fits, "D17", 0, 20),
    "overlap": overlap,
    "ratio": families,
}
