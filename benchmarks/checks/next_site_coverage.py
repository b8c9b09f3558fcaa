"""How often the range for the next site holds its true value, and how wide it is.

Each world has a bank of sites whose true measures are known by quadrature, and one sample of each.
A study is some sites drawn from the bank. Its coverage is the share of all the bank's true values
that its range holds, and its width is against their central 95%. This prints a Markdown table.
"""

import argparse
import sys
import time
from dataclasses import dataclass

import numpy as np
from scipy import special, stats
from threadpoolctl import threadpool_limits

from auditor.api import Task, Threshold
from auditor.api.stats import Glm
from auditor_plugins.checks.validation.next_site import Range
from auditor_plugins.checks.validation.readings import Sample, keys_for, read

COUNTS = 3, 5, 10, 30
_NODES = special.ndtri((np.arange(800) + 0.5) / 800)


@dataclass(frozen=True)
class World:
    """Margins are N(centre, spread²), the truth is intercept + slope × margin, and all vary."""

    rows: int
    """At the median site. A sixth of the sites have under 0.6 times as many."""
    centre: float | None
    """In log-odds. None for a numeric target."""
    differences: float = 1.0

    def site(self, rng):
        moves = rng.normal(size=5) * self.differences
        centre, spread = (self.centre or 0) + 0.3 * moves[0], 1.2 * np.exp(0.15 * moves[1])
        intercept, slope, noise = 0.35 * moves[2], 1 + 0.2 * moves[3], np.exp(0.2 * moves[4])

        def margins(z):
            return centre + spread * z, centre + intercept + slope * spread * z

        rows = max(20, int(self.rows * np.exp(0.5 * rng.normal())))
        margin, truth = margins(rng.normal(size=rows))
        if self.centre is None:
            drawn = truth + noise * rng.normal(size=rows), margin
            return self._sample(*drawn), _numeric_truths(*margins(_NODES), noise)
        drawn = (rng.random(rows) < special.expit(truth)).astype(int), special.expit(margin)
        return self._sample(*drawn), _binary_truths(*margins(_NODES), self.threshold.cut)

    @property
    def threshold(self):
        risk = float(special.expit(self.centre + 0.3))
        return Threshold(risk, risk, risk)

    def _sample(self, y, prediction):
        task = Task("continuous") if self.centre is None else Task("binary", ("no", "yes"))
        each, none = np.arange(len(y)), np.zeros(len(y), dtype=int)
        return Sample(task, "mean", y, prediction, each, each, np.ones(len(y)), none, none)


def _binary_truths(margin, truth, cut):
    risk, flagged = special.expit(truth), special.expit(margin) > cut
    hits, alarms = np.mean(risk * flagged), np.mean((1 - risk) * flagged)
    rate, share = risk.mean(), flagged.mean()
    below = np.cumsum(1 - risk) - (1 - risk) / 2
    return {
        "auc": risk @ below / risk.sum() / (1 - risk).sum(),
        "observed_expected": rate / special.expit(margin).mean(),
        "calibration_intercept": Glm.fit(
            np.ones((len(risk), 1)), risk, "logit", margin
        ).coefficients[0],
        "calibration_slope": np.ptp(truth) / np.ptp(margin) * np.sign(truth[-1] - truth[0]),
        "sensitivity": hits / rate,
        "specificity": 1 - alarms / (1 - rate),
        "positive_predictive_value": hits / max(share, 1e-9),
        "negative_predictive_value": 1 - (rate - hits) / max(1 - share, 1e-9),
        "flagged_share": share,
        "net_benefit": hits - alarms * cut / (1 - cut),
    }


def _numeric_truths(margin, truth, noise):
    gap, variance = truth - margin, truth.var() + noise**2
    return {
        "r2": 1 - (np.mean(gap**2) + noise**2) / variance,
        "rank_correlation": 6 / np.pi * np.arcsin(truth.std() / np.sqrt(variance) / 2),
        "mean_absolute_error": stats.foldnorm.mean(abs(gap.mean()) / np.hypot(gap.std(), noise))
        * np.hypot(gap.std(), noise),
        "calibration_intercept": gap.mean(),
        "calibration_slope": np.ptp(truth) / np.ptp(margin),
    }


WORLDS = {
    "sites differ": World(1000, -1.0),
    "sites differ twice as much": World(1000, -1.0, 2.0),
    "small sites": World(80, -1.0),
    "rare events": World(600, -4.5),
    "no heterogeneity": World(500, -1.0, 0.0),
    "no heterogeneity, rare events": World(400, -4.5, 0.0),
    "numeric": World(300, None),
    "numeric, small, no heterogeneity": World(40, None, 0.0),
}


def study(world, bank, studies, seed):
    """By measure and number of sites: the coverage, and the median width over the true one."""
    rng = np.random.default_rng(seed)
    samples, truths = zip(*(world.site(rng) for _ in range(bank)), strict=True)
    keys = keys_for(samples[0], () if world.centre is None else (world.threshold,))
    readings = [read(each, keys) for each in samples]
    for key in keys:
        true, cells = np.array([each[key.name] for each in truths]), {}
        for count in COUNTS:
            ends = []
            for _ in range(studies):
                chosen = rng.choice(bank, count, replace=False)
                found = Range.of(key, [readings[at][key] for at in chosen], samples[chosen[0]])
                if found and found.has_next:
                    ends.append((found.next.low, found.next.high))
            low, high = np.array(ends).T
            covered = np.mean((low[:, None] <= true) & (true <= high[:, None]))
            spread = np.ptp(np.quantile(true, [0.025, 0.975]))
            cells[count] = covered, np.median(high - low) / spread if world.differences else np.nan
        yield key.name, cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bank", type=int, default=1000)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="Run the worlds whose name holds this.")
    options = parser.parse_args()
    print("| World | Measure |", *(f"{count} sites |" for count in COUNTS))
    print("|---" * (2 + len(COUNTS)) + "|")
    for number, (name, world) in enumerate(WORLDS.items()):
        if options.only in name:
            for measure, cells in study(
                world, options.bank, options.studies, [options.seed, number]
            ):
                texts = (f"{c:.1%}" + (f", {w:.2f}" if w > 0 else "") for c, w in cells.values())
                print(f"| {name} | `{measure}` |", *(f"{text} |" for text in texts), flush=True)
    print(f"{time.process_time():.0f} CPU s", file=sys.stderr)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
