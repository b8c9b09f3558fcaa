"""How often `site_skill` raises a concern, with the method `linear` and a default audit's share.

x₁ differs between the first and the last site by `shift` standard deviations. The target follows
the site, x₁ or both.
"""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from auditor.api import Dataset
from auditor.testing import make_context, make_dataset
from auditor.testing.in_process import fit_requests
from auditor_plugins.checks.site_skill import SiteSkill

ALPHA = 0.001


@dataclass(frozen=True)
class Sites:
    sites: int
    of_site: float
    of_x: float
    shift: float
    rows: int = 900
    numeric: bool = False

    def draw(self, seed: int, **roles: Any) -> Dataset:
        random, site = np.random.default_rng(seed), np.arange(self.rows) % self.sites
        level = site / (self.sites - 1) - 0.5
        x1, x2 = random.normal(np.outer([self.shift, 0], level))
        margin = self.of_site * level + self.of_x * x1
        y = random.normal(margin) if self.numeric else random.binomial(1, expit(margin))
        frame = pd.DataFrame({"x1": x1, "x2": x2, "y": y, "site": [f"s{each}" for each in site]})
        return make_dataset(frame, target="y", environment="site", **roles)


CASES = {
    "The site's: 2 sites, 180 rows": Sites(2, 3, 0, 6, rows=180),
    "The site's: 6 sites": Sites(6, 5, 0, 6),
    "Sound: 4 identical sites, weak model": Sites(4, 0, 0.3, 0),
    "Sound: 2 sites 4 SD apart": Sites(2, 0, 0.5, 4),
    "Sound: 2 sites 2 SD apart, 180 rows": Sites(2, 0, 0.7, 2, rows=180),
    "Sound: 2 sites 4 SD apart, numeric": Sites(2, 0, 0.5, 4, numeric=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    seeds = parser.parse_args().seeds
    for name, case in CASES.items():
        concerns = 0
        for seed in range(seeds):
            data, context = case.draw(seed), make_context(seed=seed)
            context.alpha = ALPHA
            fit_requests(SiteSkill(), data, ("linear",), context)
            concerns += any(f.outcome == "concern" for f in SiteSkill().run(data, context).findings)
        print(f"{name}: {concerns} of {seeds}", flush=True)


if __name__ == "__main__":
    main()
