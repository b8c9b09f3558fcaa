"""Recalibration from a few outcomes in each country of the International Stroke Trial.

The score is the trial's own predicted risk of death or dependency. For each country, the prior
comes from all the others. Outcomes are drawn at random, and every method is scored on the same rows
that were not drawn. It prints the mean log loss over countries. AUDITOR_DATA names the data folder.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from auditor.api import Site, Training
from auditor.api.stats import Glm
from auditor.testing import make_context, make_dataset
from auditor_plugins.remedies import RecalibrateLocally

SIZES = (0, 5, 10, 25, 50, 100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--fewest-rows", type=int, default=200, help="Of a country that is scored.")
    options = parser.parse_args()
    frame = pd.read_csv(Path(os.environ["AUDITOR_DATA"], "ist", "ist.csv.gz"))
    roles = {"target": "dead_or_dependent", "environment": "COUNTRY", "covariates": ("EXPDD",)}
    data = make_dataset(frame, **roles)
    risk, rng, found = data.x["EXPDD"].to_numpy(), np.random.default_rng(0), []
    everyone = Training(rows=data, model="EXPDD", prediction=risk, supplied=True)
    for code in np.flatnonzero(np.bincount(data.environment) >= options.fewest_rows):
        own = data.environment == code
        fitted = RecalibrateLocally().fit(everyone.take(~own), make_context())
        rows, y, p = data.take(own).without_target(), data.y[own], risk[own]
        design = np.column_stack([np.ones(len(p)), logit(p.clip(1e-6, 1 - 1e-6))])
        for _ in range(options.draws):
            turn = rng.permutation(len(y))
            for size in SIZES:
                drawn = turn < size
                mended = fitted.adapt(Site(rows, p, np.where(drawn, y, np.nan))).predict(rows, p)
                predictions = {"as it is": p, "with the prior": mended}
                if size >= 25:
                    line = Glm.fit(design[drawn], y[drawn], "logit").coefficients
                    predictions["plain logistic"] = expit(design @ line)
                for name, each in predictions.items():
                    loss = data.task.loss(y, each)[turn >= SIZES[-1]].mean()
                    found.append({"country": code, "outcomes": size, "method": name, "loss": loss})
    losses = pd.DataFrame(found)
    print(f"{losses.country.nunique()} countries")
    print(losses.pivot_table("loss", "method", "outcomes").round(4).to_string())


if __name__ == "__main__":
    main()
