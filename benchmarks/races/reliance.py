"""`reliance` beside mlconfound's partial confounder test, on the same predictions."""

import statistics
import time

import numpy as np

from auditor.testing import make_dataset
from auditor_plugins.checks.reliance import Reliance
from benchmarks.checks.reliance_rates import audit_scores, draw
from benchmarks.peers import command
from benchmarks.races.timing import AUDITOR, Line, faster, run, seconds, typical


def race(folder, rows=10_000):
    frame, scores = draw("numeric, linear", rows, seed=0)
    np.save(folder / "rows.npy", [frame["y"], scores, frame["z"]])
    theirs = run(
        *command("deepchecks", "mlconfound_partial.py"), folder / "rows.npy", watch_memory=True
    )

    data, taken = make_dataset(frame, target="y", confounders=("z",)), []
    for _ in range(3):
        start = time.perf_counter()
        p_value = audit_scores(Reliance(), data, scores).measures[0].p_value
        taken.append(time.perf_counter() - start)
    yield faster(
        f"`reliance`, {rows:,} rows, the test alone (p = {p_value:.0e})",
        statistics.median(taken),
        f"mlconfound's partial test (p = {theirs.answer['p_value']:.2g})",
        theirs.answer["seconds"],
        20,
    )

    frame.assign(own=scores).to_csv(folder / "rows.csv", index=False)
    audit = (AUDITOR, "run", folder / "rows.csv", "--target", "y", "--confounder", "z")
    audit += ("--prediction", "own", "--check", "reliance", "--out", folder / "report.json")
    ours = typical(*audit, watch_memory=True)
    yield Line(
        "The same by `auditor run`, whole process",
        seconds(ours.seconds),
        f"mlconfound, whole process, {seconds(theirs.seconds)}",
        f"{theirs.seconds / ours.seconds:.1f}× faster",
        "",
        None,
    )
    share = ours.peak_bytes / theirs.peak_bytes
    megabytes = (f"{each.peak_bytes / 1e6:,.0f} MB" for each in (ours, theirs))
    yield Line("Its peak memory", *megabytes, f"{share:.2f}× the memory", "≤ 0.25×", share <= 0.25)
