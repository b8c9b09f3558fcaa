"""How often the test of a drift in level rejects, under weights, when the rows' order is random."""

from dataclasses import replace

import numpy as np

from auditor.testing import censored_cohort
from auditor_plugins.checks.trend.change_point import find_change
from auditor_plugins.checks.trend.histories import History
from auditor_plugins.checks.trend.signals import block_series, signals, time_blocks
from benchmarks.checks import cohorts

TABLES, ORDERS = 10, 150
DESIGNS = {
    "censored": (lambda seed: censored_cohort(1000, seed=seed), cohorts.TIMED),
    "uneven weights": (lambda s: cohorts.uneven(cohorts.uncensored(1500, s), s), cohorts.WEIGHTED),
}


def p_values(frame, roles, random):
    rows = cohorts.supplied(frame, **roles)[0].known().without_inputs()
    risk, one_fit = frame["risk"].to_numpy(), np.zeros(len(rows), dtype=int)
    for _ in range(ORDERS):
        own = replace(rows.take(random.permutation(len(rows))), time=np.arange(len(rows)) * 1.0)
        history = History("risk", "mean", own, risk[own.row], one_fit, is_supplied=True)
        block = time_blocks(history)
        level = next(each for each in signals(history, block) if each.kind == "level")
        yield find_change(block_series(level, history, block)).size.p_value


if __name__ == "__main__":
    for name, (draw, roles) in DESIGNS.items():
        tables = (p_values(draw(s), roles, np.random.default_rng(s)) for s in range(TABLES))
        found = np.concatenate(list(map(list, tables)))
        shares = (f"{np.mean(found < alpha):.2%} below {alpha}" for alpha in (0.05, 0.005))
        print(f"{name}: {', '.join(shares)}, of {len(found):,}", flush=True)
