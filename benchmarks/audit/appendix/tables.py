"""The generating models. Sites A and B are trained on, and C and D are held out.

The paper gives no sample size and no noise but that of Figure D16's proxy, so noise is N(0, 1)
unless said otherwise. Each docstring says what else is assumed.
"""

import numpy as np
import pandas as pd

from auditor.api import Floats

MEANS = np.array([-2.0, 2.0, 0.0, 4.0])
"""The paper's means of the hidden confounder U at the four sites."""
PROXIES = [f"proxy_{number}" for number in range(1, 21)]
COLUMNS = 50


def _table(columns: dict[str, Floats]) -> pd.DataFrame:
    return pd.DataFrame(columns).assign(site=np.repeat(list("ABCD"), len(columns["y"]) // 4))


def one_proxy(rng: np.random.Generator, rows: int, noise: float) -> pd.DataFrame:
    """Figure D16, as stated: X = 0.3U, Y = X − 2U, and a proxy 0.1U with this `noise` SD."""
    u = rng.normal(MEANS.repeat(rows))
    x = rng.normal(0.3 * u)
    return _table({"x": x, "y": rng.normal(x - 2 * u), "proxy": rng.normal(0.1 * u, noise)})


def many_confounders(rng: np.random.Generator, rows: int, noise: float) -> pd.DataFrame:
    """Figure D17: 20 confounders, each with a proxy 0.2Uⱼ.

    Assumed: U in X = 0.3U and Y = X − 2U is their mean. With their sum, X alone would tell the site
    for certain, and leave no shift for a proxy to change.
    """
    each = rng.normal(MEANS.repeat(rows), size=(len(PROXIES), 4 * rows))
    u = each.mean(axis=0)
    x = rng.normal(0.3 * u)
    y = rng.normal(x - 2 * u)
    return _table(
        {"x": x, "y": y, **dict(zip(PROXIES, rng.normal(0.2 * each, noise), strict=True))}
    )


def curved(rng: np.random.Generator, rows: int, spread: float, noise: float) -> pd.DataFrame:
    """Figures D18 to D21. The sites' means are the paper's, times `spread`.

    The paper names no functions. Assumed: those of its linear model with a wave on each,
    X = 0.3U + ½ sin U, Y = X + sin 2X − 2U − sin 2U, and 20 proxies 0.1(U + ½ sin U).
    """
    u = rng.normal(spread * MEANS.repeat(rows))
    x = rng.normal(0.3 * u + np.sin(u) / 2)
    y = rng.normal(x + np.sin(2 * x) - 2 * u - np.sin(2 * u))
    proxies = {name: rng.normal(0.1 * (u + np.sin(u) / 2), noise) for name in PROXIES}
    return _table({"u": u, "x": x, "y": y, **proxies})


def causes_and_effects(
    rng: np.random.Generator, rows: int, causal: float, linear: bool
) -> pd.DataFrame:
    """Figures D22 to D24: of 50 columns, the share `causal` cause Y, and Y causes the rest.

    The paper states no more. Assumed: U's means are halved, so that every site has both classes.
    Each column holds 0.3U. Y is whether 2 Σ ±g(Xⱼ)/√k − U + noise is positive, over the k causes,
    and moves each effect by ±0.4. Linear: g(x) = x. Otherwise g(x) = (x + x² − 1)/√3, and an
    effect is seen through sinh.
    """
    u, count = rng.normal(MEANS.repeat(rows) / 2), round(causal * COLUMNS)
    x = rng.normal(0.3 * u, size=(COLUMNS, len(u)))
    signs, causes = rng.choice([-1, 1], COLUMNS), x[:count]
    acting = causes if linear else (causes + causes**2 - 1) / np.sqrt(3)
    y = 1 * (rng.normal(2 * signs[:count] @ acting / np.sqrt(max(count, 1)) - u) > 0)
    effects = x[count:] + 0.4 * np.outer(signs[count:], y - 0.5)
    x[count:] = effects if linear else np.sinh(effects)
    return _table({"y": y, **{f"x_{number}": column for number, column in enumerate(x, 1)}})
