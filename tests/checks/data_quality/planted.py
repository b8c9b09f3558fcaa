"""Tables with one thing planted in them, each made from a generator of random numbers."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit


def plain(rng, rows=2000, rate=0.3, sites="AB"):
    """`y` rises with `a`. `month` runs from 1 to 24, and `gain` is 0 in 92% of the rows."""
    frame = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    return frame.assign(
        month=rng.integers(1, 25, rows),
        ward=rng.choice(list("pqrst"), rows),
        gain=np.where(rng.random(rows) < 0.08, rng.lognormal(8, 0.7, rows).round(), 0),
        site=rng.choice(list(sites), rows),
        y=rng.binomial(1, expit(np.log(rate / (1 - rate)) + 0.7 * frame.a)),
    )


def flipped(frame, rng, share):
    return frame.y ^ (rng.random(len(frame)) < share)


def with_column(make, **table):
    """With the column `p`, made from the table and the generator."""
    return lambda rng: (f := plain(rng, **table)).assign(p=make(f, rng))


def with_target(make, **table):
    return lambda rng: (f := plain(rng, **table)).assign(y=make(f, rng))


def correlated(r, rows=1000, shape=lambda y: y):
    def make(rng):
        y = shape(rng.normal(size=rows))
        p = r * y / y.std() + np.sqrt(1 - r * r) * rng.normal(size=rows)
        return plain(rng, rows).assign(y=y, p=p)

    return make


def copied_grade(rng):
    y = rng.integers(1, 11, 2000)
    return plain(rng).assign(y=y, p=np.where(rng.random(2000) < 0.08, rng.integers(1, 11, 2000), y))


def noise(frame, rng):
    return rng.normal(size=len(frame))


def chance(frame, rng, share):
    return rng.random(len(frame)) < share


NEAR_LEAKS = {
    "4% errors": with_column(lambda f, r: np.where(flipped(f, r, 0.04), "high", "low")),
    "4% errors, 200 rows": with_column(lambda f, r: flipped(f, r, 0.04), rows=200),
    "8% errors": with_column(lambda f, r: flipped(f, r, 0.08)),
    "rare outcome": with_column(lambda f, r: flipped(f, r, 0.04), rows=5000, rate=0.01),
    "copy with noise": with_column(lambda f, r: f.y + 0.3 * noise(f, r)),
    "filled for some cases": with_column(lambda f, r: f.b.where(f.y.eq(1) & chance(f, r, 0.3))),
    "0 but for cases": with_column(lambda f, r: f.y * chance(f, r, 0.6) * (1 + abs(f.b))),
    "half blank": with_column(lambda f, r: flipped(f, r, 0.04).where(chance(f, r, 0.5))),
    "one site of ten": with_column(
        lambda f, r: flipped(f, r, np.where(f.site == "J", 0.04, 0.5)),
        rows=3000,
        sites="ABCDEFGHIJ",
    ),
    "r = 0.97": correlated(0.97),
    "r = 0.97, skewed": correlated(0.97, 2000, np.exp),
    "grade with 8% errors": copied_grade,
}

STRONG_PREDICTORS = {
    "AUC 0.9": with_column(lambda f, r: 1.81 * f.y + noise(f, r)),
    "AUC 0.9, 100 rows": with_column(lambda f, r: 1.81 * f.y + noise(f, r), rows=100),
    "AUC 0.9, rare": with_column(lambda f, r: 1.81 * f.y + noise(f, r), rate=0.01),
    "r = 0.85": correlated(0.85),
    "r = 0.85, 60 rows": correlated(0.85, 60),
    "two together": with_target(lambda f, r: f.a + f.b + 0.1 * noise(f, r)),
    "two for a class": with_target(lambda f, r: r.binomial(1, expit(5 * (f.a + f.b)))),
}


def stuck_from(row, value):
    return with_target(lambda f, r: f.y.mask(f.index >= row, value))


STUCK = {
    "1 after a month": with_target(lambda f, r: f.y.mask(f.month > 20, 1)),
    "1 in the last month": with_target(lambda f, r: f.y.mask(f.month == 24, 1)),
    "0 after a month": with_target(lambda f, r: f.y.mask(f.month > 18, 0), rate=0.05),
    "0 in between": with_target(lambda f, r: f.y.mask(f.month.between(10, 12), 0)),
    "last rows": stuck_from(1800, 1),
    "a number": with_target(lambda f, r: (f.a + f.b).mask(f.month > 20, 2.5)),
}

CONSTANT = {
    "range": with_target(lambda f, r: f.y.mask(f.b > 1, 1)),
    "level": with_target(lambda f, r: f.y.mask(f.ward == "q", 0)),
    "environment": with_target(lambda f, r: f.y.mask(f.site == "C", 0), sites="ABCDEFGH"),
}


def graded(rng):
    frame = plain(rng, 5000)
    logit = frame.ward.map(dict(zip("pqrst", [-9, -4.5, -1, 1, 4.5], strict=True)))
    return frame.assign(y=rng.binomial(1, expit(logit)))


def series(rng):
    return plain(rng).assign(y=lfilter([1], [1, -0.97], rng.normal(size=2000)) > 0)


def part_sorted(rng):
    frame = plain(rng)
    return pd.concat([frame[:600], frame[600:1200].sort_values("y"), frame[1200:]])


VARYING = {
    "sorted": lambda rng: plain(rng).sort_values("y"),
    "sorted within sites": lambda rng: plain(rng, sites="ABCD").sort_values(["site", "y"]),
    "sorted within wards": lambda rng: plain(rng).sort_values(["ward", "y"]),
    "sorted in part": part_sorted,
    "steep": with_target(lambda f, r: r.binomial(1, expit(4 * f.a)), rows=5000),
    "steep in time": with_target(lambda f, r: r.binomial(1, expit(0.5 * (f.month - 5)))),
    "probit": with_target(lambda f, r: 1.5 * f.a + noise(f, r) > 2, rows=20_000),
    "U-shaped": with_target(lambda f, r: r.binomial(1, expit(3 * f.a**2 - 7))),
    "rare": lambda rng: plain(rng, 5000, 0.004, "ABCDEFGH"),
    "small rule": with_target(lambda f, r: f.y.mask(f.b > 2.1, 0)),
    "grades of risk": graded,
    "series": series,
}


def capped(rng, slope=1.5, rows=5000):
    """`gain` is 99999 in 0.5% of the rows, which all have the outcome."""
    frame = plain(rng, rows)
    top = chance(frame, rng, 0.005)
    y = rng.binomial(1, expit(-1.2 + slope * frame.gain / 3000))
    return frame.assign(gain=frame.gain.mask(top, 99999), y=y | top)


def coded(make, code, share=0.03):
    return with_column(lambda f, r: pd.Series(make(f, r)).mask(chance(f, r, share), code))


CODES = {
    "999 in age": coded(lambda f, r: (55 + 12 * f.a).round(), 999),
    "-9999": coded(lambda f, r: f.a + noise(f, r), -9999),
    "999999 in income": coded(lambda f, r: np.exp(10 + 0.6 * f.a).round(), 999_999),
}
