"""How near the check `forecast` comes to the scores that hidden outcomes show.

acs     The census of 2015 as the reference, and 42 later chunks of 5,000 rows
region  Generated tables whose model is miscalibrated in a region that the new rows favour
trained Methods that are trained on two sites of 600 rows, with a harmless shift at a third
stroke  The stroke trial's countries: each hidden in turn, and then all but the largest
alarms  How often a drop is forecast where there is none, and where there is one

AUDITOR_DATA names the folder of public data. With --peer, NannyML's CBPE is run on the same rows.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from auditor.api import FitRequest, Roles
from auditor.engine.audit.jobs import section_of
from auditor.engine.data.loading import from_frame
from auditor.engine.models.user_models import gather
from auditor.testing import make_context, make_dataset
from auditor.testing.in_process import fit_requests
from auditor_plugins.checks.forecast import Forecast
from benchmarks import peers
from benchmarks.races.timing import run

CHUNK, CHUNKS = 5000, 42


def forecast(frame, hidden, seed=0, **roles):
    """The section for the model `risk`, without the outcomes `y` of the `hidden` rows."""
    frame = frame.assign(y=frame.y.mask(hidden))
    roles |= {"target": "y", "environment": "site", "predictions": ["risk"], "trained_on": "none"}
    data, context = make_dataset(frame, **roles), make_context(seed=seed, roles=Roles(**roles))
    found = gather(from_frame(frame), data, {}, context).predictions
    context.predictions = {each.request: each for each in found}
    start = time.process_time()
    section = section_of(Forecast(), data, context)
    return section, time.process_time() - start


def compared(frame, section):
    """A line for each forecast of AUC or accuracy, with the `truth` that the outcomes show."""
    lines = []
    for each in section.measures:
        own = frame[frame.site == each.environment]
        if each.name == "estimated_auc" and own.y.nunique() > 1:
            lines.append(each.model_dump() | {"truth": roc_auc_score(own.y, own.risk)})
        elif each.name == "estimated_accuracy":
            lines.append(each.model_dump() | {"truth": ((own.risk > 0.5) == own.y).mean()})
    return pd.DataFrame(lines).assign(
        error=lambda t: (t.value - t.truth).abs(),
        covered=lambda t: t.truth.between(t.low, t.high),
        width=lambda t: t.high - t.low,
    )


def summarise(title, lines):
    for name, own in lines.groupby("name", sort=False):
        print(
            f"{title}, {name}: mean absolute error {own.error.mean():.4f}, covered "
            f"{own.covered.sum()} of {len(own)}, median width {own.width.median():.3f}, "
            f"cannot tell {(own.width == 1).sum()}"
        )


def peer_error(tables):
    """CBPE's mean absolute error of AUC over (frame, hidden) pairs."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.csv") for number in range(len(tables))]
        for file, (frame, hidden) in zip(files, tables, strict=True):
            frame.assign(y=frame.y.mask(hidden))[["site", "risk", "y"]].to_csv(file, index=False)
        answers = run(*peers.command("nannyml", "nannyml_cbpe.py"), *files).answer
    return np.mean(
        [
            abs(value - roc_auc_score(*frame[frame.site == site][["y", "risk"]].T.to_numpy()))
            for (frame, _), answer in zip(tables, answers, strict=True)
            for site, value in answer.items()
        ]
    )


def acs_table():
    rows = pd.read_csv(Path(os.environ["AUDITOR_DATA"], "acs", "acs_employment_ma.csv.gz"))
    later = rows[rows.year > 2015][: CHUNK * CHUNKS]
    later = later.assign(site=[f"chunk {at // CHUNK + 1:02}" for at in range(len(later))])
    frame = pd.concat([rows[rows.year == 2015].assign(site="2015"), later], ignore_index=True)
    frame = frame.rename(columns={"employed": "y", "predicted_probability": "risk"})
    return frame.drop(columns=["id", "year", "prediction"])


def acs(options):
    frame = acs_table()
    hidden = frame.site != "2015"
    for title, rows in {"ACS": frame, "ACS, no inputs": frame[["site", "risk", "y"]]}.items():
        section, seconds = forecast(rows, hidden, options.first_seed)
        summarise(title, compared(frame, section))
        print(f"{title}: {seconds:.1f} CPU s in the check")
    if options.peer:
        print(f"ACS, CBPE: mean absolute error {peer_error([(frame, hidden)]):.4f}")


def generated(seed, shift, truth, rows=(10_000, 5_000), sites=1):
    """The model takes the log-odds to be 1.5 x2 + x3. `shift` moves x1 and x4 at the new site."""
    rng = np.random.default_rng(seed)
    site = np.repeat([*(f"old {k}" for k in range(sites)), "new"], [rows[0]] * sites + [rows[1]])
    x = pd.DataFrame(rng.normal(size=(len(site), 6)), columns=[f"x{k}" for k in range(1, 7)])
    x.loc[site == "new", ["x1", "x4"]] += shift
    margin = 1.5 * x.x2 + x.x3
    y = (rng.random(len(x)) < expit(truth(x, margin))).astype(float)
    return x.assign(site=site, risk=expit(margin), y=y), site == "new"


REGIONS = {
    "overconfident beyond a value": lambda x, m: np.where(x.x1 > 1, 0.3 * m, m),
    "no skill in a corner": lambda x, m: np.where((x.x1 > 0.5) & (x.x4 > 0.5), 0, m),
    "too low beyond a value": lambda x, m: m + 3 * (x.x1 > 1),
    "fades smoothly": lambda x, m: m * expit(2 - 2 * x.x1),
}


def region(options):
    for title, truth in REGIONS.items():
        tables = [generated(seed, 1.2, truth) for seed in options.seed_range]
        lines = [compared(frame, forecast(frame, hidden)[0]) for frame, hidden in tables]
        summarise(title, pd.concat(lines))
        if options.peer:
            print(f"{title}, CBPE: mean absolute error {peer_error(tables):.4f}")


def trained(options):
    for method in ("linear", "xgboost"):
        lines, concerns = [], 0
        for seed in options.seed_range:
            frame, hidden = generated(seed, 0.5, lambda x, m: 0.6 * m, (600, 2000), 2)
            table = frame.drop(columns="risk").assign(y=frame.y.mask(hidden))
            data, context = make_dataset(table, target="y", environment="site"), make_context()
            fit_requests(Forecast(), data, (method,), context)
            section = section_of(Forecast(), data, context)
            frame.loc[hidden, "risk"] = context.predictions[FitRequest(method)].unlabelled
            lines.append(compared(frame, section))
            concerns += any(each.outcome == "concern" for each in section.findings)
        summarise(f"Trained {method}", pd.concat(lines))
        print(f"Trained {method}: {concerns} drops forecast")


def stroke(options):
    rows = pd.read_csv(Path(os.environ["AUDITOR_DATA"], "ist", "ist.csv.gz"))
    names = {"dead_or_dependent": "y", "EXPDD": "risk", "COUNTRY": "site"}
    frame = rows.rename(columns=names).drop(columns=["TD", "DIED", "HOSPNUM"]).dropna(subset="y")
    frame = frame.reset_index(drop=True)
    sizes = frame.site.value_counts()
    each = [frame.site == site for site in sizes.index[sizes >= 20]]
    for title, sets in {"each in turn": each, "one labelled": [~each[0]]}.items():
        sections = [forecast(frame, hidden, options.first_seed)[0] for hidden in sets]
        lines = pd.concat(compared(frame, section) for section in sections)
        for least in (100, 20):
            summarise(f"Stroke, {title}, {least} rows or more", lines[lines.n >= least])
        concerns = sum(f.outcome == "concern" for s in sections for f in s.findings)
        print(f"Stroke, {title}: {concerns} drops forecast")


def alarms(options):
    cases = {
        "alike, weak model, 200 rows": (0, lambda x, m: 0.2 * m, (200, 200), 1),
        "alike, 3 sites of 500": (0, lambda x, m: m, (500, 500), 3),
        "harmless shift, 1,000 rows": (1, lambda x, m: m, (1000, 1000), 1),
        "harmful shift, 3,000 rows": (1.2, REGIONS["fades smoothly"], (3000, 1000), 1),
    }
    for title, case in cases.items():
        tables = (generated(seed, *case) for seed in options.seed_range)
        sections = [forecast(*table)[0] for table in tables]
        count = sum(any(f.outcome == "concern" for f in each.findings) for each in sections)
        print(f"{title}: a drop forecast in {count} of {len(sections)}")


def main():
    studies = {each.__name__: each for each in (acs, region, trained, stroke, alarms)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("studies", nargs="+", choices=studies)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--peer", action="store_true")
    options = parser.parse_args()
    options.seed_range = range(options.first_seed, options.first_seed + options.seeds)
    with threadpool_limits(1):
        for name in options.studies:
            studies[name](options)


if __name__ == "__main__":
    main()
