"""What the checks of confounders, forecasts and remedies say under censoring and unequal sampling.

A population has an event that comes by a horizon or does not. Each design sees it differently in
two halves, which are a confounder's levels or alternate sites:

complete    Every row and outcome is seen, for comparison
censored    One half is lost to follow-up at a rate of 0.02, and the other at 0.25
one in four One half keeps all its rows, and the other one control in four
crossed     One half keeps one control in four, and the other one case in four

The checks have their shares of the 5% in a default audit. With --ignoring, the weights are dropped,
as are the censored rows, to show what that would do.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from auditor.api import Check, Dataset, Roles, Section, Site
from auditor.api.predicted_rows import PredictedRows
from auditor.engine.data.loading import from_frame
from auditor.engine.data.splits import make_splits
from auditor.engine.models.user_models import gather
from auditor.testing import censored_cohort, make_context, make_dataset, unequal_sample
from auditor.testing.cohorts import HORIZON
from auditor.testing.in_process import section_after_steps
from auditor_plugins.checks.control import Control
from auditor_plugins.checks.forecast import Forecast
from auditor_plugins.checks.reliance import Reliance
from auditor_plugins.checks.reliance.dependence import dependences
from auditor_plugins.checks.remedies import Remedies
from auditor_plugins.checks.site_skill import SiteSkill
from auditor_plugins.shared.leaning import Judged
from auditor_plugins.shared.leaning.bases import confounder_bases
from auditor_plugins.shared.leaning.lost_skill import LostSkill
from auditor_plugins.shared.leaning.regression import Regression

DESIGNS = "complete", "censored", "one in four", "crossed"
ALPHAS = {"control": 0.006, "reliance": 0.002, "site_skill": 0.001, "forecast": 0.002}
QUICK_REMEDIES = "recalibrate", "recalibrate-locally", "base-rate"
_INPUTS, _SITES, _DRAWS = ("x1", "x2", "x3"), 4, 12
Tally = Iterator[tuple[str, bool]]


@dataclass(frozen=True)
class Design:
    name: str
    ignoring: bool = False

    def see(self, population: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, dict]:
        """The table and its roles. `population` has each event's `time`, and the row's `half`."""
        frame = population.assign(y=(population.time <= HORIZON) * 1.0)
        if self.name == "complete":
            return frame, {"target": "y"}
        if self.name == "censored":
            lost = np.random.default_rng([seed, 1]).exponential(np.where(frame.half, 4, 50))
            frame = frame.assign(time=frame.time.clip(upper=lost), event=1 * (frame.time < lost))
            if self.ignoring:
                return frame[(frame.event == 1) | (frame.time >= HORIZON)], {"target": "y"}
            return frame, {"target": "time", "event": "event", "horizon": HORIZON}
        thinned = np.where(frame.half, frame.y == 0, (frame.y == 1) & (self.name == "crossed"))
        frame = unequal_sample(frame, pd.Series(np.where(thinned, 0.25, 1), frame.index), seed + 1)
        return frame, {"target": "y"} | ({} if self.ignoring else {"weight": "weight"})


def section(check: Check, frame: pd.DataFrame, roles: dict, remedies=(), fits=None) -> Section:
    """For the supplied models in `roles`. `fits` gathers each remedy's fits, by its id."""
    frame, roles = (
        frame.reset_index(drop=True),
        {"covariates": _INPUTS, "trained_on": "none"} | roles,
    )
    data, context = make_dataset(frame, **roles), make_context(roles=Roles(**roles))
    data = replace(data, supplied=tuple(roles["predictions"]))
    context.alpha, context.splits = ALPHAS.get(check.id, 0.05), make_splits(data, 0).splits
    found = gather(from_frame(frame), data, {}, context).predictions
    context.predictions = {each.request: each for each in found}
    context.analyses["control"] = Control().analyse(data, context)
    tried = [each for each in context.remedies() if each.id in remedies]
    for remedy in tried if fits is not None else ():
        remedy.fit = partial(_recorded, remedy.fit, fits.setdefault(remedy.id, []))
    context.remedies = lambda: tried
    return section_after_steps(check, data, context)


def _recorded(fit, record, training, context):
    record.append(fit(training, context))
    return record[-1]


def confounded(rows: int, effect: float, seed: int) -> pd.DataFrame:
    """x1 reveals z. The log-odds of the event are x1 / 2 + x2 + `effect` z − 1.2."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 4)), columns=[*_INPUTS, "z"])
    frame["x1"] += frame.z
    own = frame.x1 / 2 + frame.x2 - 1.2
    return frame.assign(
        time=HORIZON * np.exp((random.logistic(size=rows) - own - effect * frame.z) / 1.5),
        half=frame.z > 0,
        sound=expit(own),
        unrelated=expit(frame.x2 - 1.2),
        leaning=expit(own + frame.x1 / 2),
    )


@cache
def true_share(effect: float, model: str) -> float:
    frame = confounded(400_000, effect, 10**6).assign(y=lambda f: f.time <= HORIZON)
    ranges = [each for _, each in frame.groupby(pd.qcut(frame.z, 50), observed=True)]
    areas = [roc_auc_score(each.y, each[model]) for each in ranges]
    within = np.average(areas, weights=[each.y.var() for each in ranges])
    return 1 - (within - 0.5) / (roc_auc_score(frame.y, frame[model]) - 0.5)


def _concerns(found: Section) -> set[str | None]:
    return {each.method for each in found.findings if each.outcome == "concern"}


def confounder(design: Design, seed: int) -> Tally:
    for effect, models in ((0, ("sound", "unrelated")), (1, ("sound", "leaning"))):
        frame, roles = design.see(confounded(4000, effect, seed), seed)
        roles |= {"confounders": ("z",), "predictions": models}
        control, reliance = (section(check, frame, roles) for check in (Control(), Reliance()))
        for model in models:
            what = "shortcut found" if model == "leaning" else "false concern"
            yield f"control, {what}", model in _concerns(control)
            if model != "leaning":
                yield f"reliance, {what}", model in _concerns(reliance)
        for each in (m for m in control.measures if m.name == "confounded_share"):
            truth = true_share(effect, each.method)
            yield "confounded_share covered", each.low <= truth <= each.high


def tails(design: Design, seed: int) -> Tally:
    """Three tests whose null is exactly true, since z bears only on who is seen."""
    population = confounded(1500, 0, seed)
    z = np.random.default_rng([seed, 2]).normal(size=len(population))
    frame, roles = design.see(population.assign(z=z, half=z > 0), seed)
    frame = frame.reset_index(drop=True)
    rows = make_dataset(frame, covariates=("x3",), confounders=("z",), **roles).known()
    same = np.zeros(len(rows), dtype=int)
    scored = PredictedRows(rows, frame.sound.to_numpy()[rows.row], same, same)
    basis = confounder_bases(rows, same)["z"]
    on_z = Regression([basis, np.ones(len(rows))], rows.unit, rows.weight)
    tests = {
        "reliance": dependences({"": scored}, ["z"], [])["", "z"].share,
        "lost skill": LostSkill.of(Judged(scored, "mean"), "z").drop,
        "effect of z": on_z.fit(rows.y * 1.0).spread(slice(basis.shape[1])),
    }
    for level in (0.05, 0.005):
        yield from ((f"{name}, p < {level}", each.p_value < level) for name, each in tests.items())


def cohort(rows: int, seed: int, ratios=(1,) * _SITES) -> pd.DataFrame:
    frame = censored_cohort(rows, (0,) * len(ratios), ratios, seed=seed).drop(columns="event")
    return frame.assign(half=frame.site.isin(["site 2", "site 4"]))


def sites(design: Design, seed: int) -> Tally:
    """The model reads only a mark of the site, which has skill only if the hazards differ."""
    for ratios, what in (((1,) * _SITES, "false concern"), ((0.5, 2, 0.5, 2), "shortcut found")):
        frame, roles = design.see(cohort(600, seed, ratios), seed)
        mark = frame.half + frame.x3 / 4
        frame = frame.assign(x3=mark, risk=expit(mark - 1))
        found = section(
            SiteSkill(), frame, roles | {"environment": "site", "predictions": ["risk"]}
        )
        yield f"site_skill, {what}", bool(_concerns(found))


def forecast(design: Design, seed: int) -> Tally:
    """The last site has no outcomes. Its cases are like the others', or else more alike.

    Where rows are sampled, it keeps one in four of those with a high risk.
    """
    for narrow, what in ((False, "false concern"), (True, "drop found")):
        known, roles = design.see(cohort(800, seed, (1, 1, 1)), seed)
        new = cohort(6000 if narrow else 2000, seed + 10**6, (1,)).assign(site="new")
        new = new[new.risk.between(0.2, 0.4)] if narrow else new
        if design.name in ("one in four", "crossed"):
            new = unequal_sample(new, 1 - 0.75 * (new.risk > 0.3), seed)
        roles |= {"environment": "site", "predictions": ["risk"]}
        found = section(Forecast(), pd.concat([known, new.drop(columns="time")]), roles)
        yield f"forecast, {what}", bool(_concerns(found))
        [auc] = [each for each in found.measures if each.name == "estimated_auc"]
        truth = roc_auc_score(new.time <= HORIZON, new.risk, sample_weight=new.get("weight"))
        yield "estimated_auc covered", auc.low <= truth <= auc.high


@cache
def _new_site(design: Design, code: int, ratio: float) -> tuple[Dataset, pd.DataFrame, ...]:
    """All of 4,000 new rows, and 8,000 others as the design sees them, each with its table."""
    whole, more = (
        cohort(rows, 10**6 + rows + code, (ratio,)).assign(half=code % 2 == 1, y=0.0)
        for rows in (4000, 8000)
    )
    whole["y"] = (whole.time <= HORIZON) * 1.0
    more, roles = design.see(more, 10**6)
    more, names = more.reset_index(drop=True), tuple(f"site {n + 1}" for n in range(_SITES))
    found = []
    for frame, own in ((whole, {"target": "y"}), (more, roles)):
        data = make_dataset(frame, covariates=_INPUTS, **own).known()
        found += [replace(data, environment=data.environment + code, environments=names), frame]
    return tuple(found)


def _true_gain(design: Design, fitted, code: int, ratio: float, given: Site | int | None) -> float:
    """The fall in expected log loss over new rows of the site.

    The remedy adapts to the site that is `given`, to draws of outcomes from that seed, or else to
    the new rows themselves.
    """
    if fitted is None:
        return 0.0
    rows, frame, pool, table = _new_site(design, code, ratio)
    rows, risk = rows.without_target(), frame.risk.to_numpy()
    seen = [given if isinstance(given, Site) else Site(rows, risk)]
    if isinstance(given, int):
        random = np.random.default_rng(given)
        drawn = (pool.take(random.choice(len(pool), 50, replace=False)) for _ in range(_DRAWS))
        seen = [Site(each, table.risk.to_numpy()[each.row], each.y * 1.0) for each in drawn]
    truth = 1 - (1 - risk) ** ratio

    def loss(chance):
        return -np.mean(truth * np.log(chance) + (1 - truth) * np.log1p(-chance))

    return loss(risk) - np.mean([loss(fitted.adapt(each).predict(rows, risk)) for each in seen])


def remedies(design: Design, seed: int, ids=QUICK_REMEDIES) -> Tally:
    """The model gives the true risk, but for a doubled hazard at the second and the last site."""
    for ratios, what in (((1, 1, 1, 1), "in vain"), ((1, 2, 1, 2), "for a doubled hazard")):
        frame, roles = design.see(cohort(1000, seed, ratios), seed)
        frame, fits = frame.reset_index(drop=True), {}
        roles |= {"environment": "site", "predictions": ["risk"]}
        found = section(Remedies(), frame, roles, ids, fits)
        yield f"a remedy named {what}", found.findings[0].remedy is not None
        data = make_dataset(frame, covariates=_INPUTS, **roles).known()
        own = [data.take(data.environment == code) for code in range(_SITES)]
        audited = [Site(rows.without_target(), frame.risk.to_numpy()[rows.row]) for rows in own]
        for each in (m for m in found.measures if m.name == "remedy_gain"):
            views = {"": [seed] * _SITES if each.remedy == "recalibrate-locally" else audited}
            if each.remedy == "base-rate":
                views[", adapted to other rows"] = [None] * _SITES
            codes = np.arange(_SITES).repeat(2 if each.remedy == "retrain" else 1)
            for view, given in views.items():
                truth = np.mean(
                    [
                        _true_gain(design, fit, code, ratios[code], given[code])
                        for code, fit in zip(codes, fits[each.remedy], strict=False)
                    ]
                )
                yield f"remedy_gain covered, {each.remedy}{view}", each.low <= truth <= each.high


def every_remedy(design: Design, seed: int) -> Tally:
    ids = [each.id for each in make_context().remedies()]
    yield from ((f"all tried: {name}", hit) for name, hit in remedies(design, seed, ids))


def refit(design: Design, seed: int) -> Tally:
    for effect, model, what in ((0, "sound", "in vain"), (1, "leaning", "for a shortcut")):
        frame, roles = design.see(confounded(4000, effect, seed), seed)
        roles |= {"confounders": ("z",), "predictions": (model,)}
        found = section(Remedies(), frame, roles, ["refit"])
        yield f"refit named {what}", found.findings[0].remedy == "refit"


PARTS = {
    each.__name__: each
    for each in (confounder, tails, sites, forecast, remedies, every_remedy, refit)
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="+", help=f"NAME=SEEDS, of {', '.join(PARTS)}")
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=DESIGNS[1:])
    parser.add_argument("--ignoring", action="store_true")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    for part, _, seeds in (each.partition("=") for each in options.parts):
        start, counts = time.process_time(), defaultdict(lambda: defaultdict(list))
        for name in options.designs:
            for seed in range(options.first_seed, options.first_seed + int(seeds)):
                for what, hit in PARTS[part](Design(name, options.ignoring), seed):
                    counts[what][name].append(hit)
        for what, by_design in counts.items():
            cells = (f"{name} {sum(hits)}/{len(hits)}" for name, hits in by_design.items())
            print(f"{what}: {', '.join(cells)}")
        print(f"({part}: {time.process_time() - start:.0f} s of CPU)", flush=True)


if __name__ == "__main__":
    main()
