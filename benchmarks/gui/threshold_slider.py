"""Times the threshold slider, from a move to the repainted window, on a saved report.

Needs no display: python -m benchmarks.gui.threshold_slider [--sites 40 300]
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QApplication
from scipy.special import expit

from auditor.api import Roles, Source
from auditor.engine.audit.run import run_audit
from auditor.engine.reports.report_file import save_report
from auditor.engine.study import Study
from auditor.gui.app import open_window
from auditor.gui.pages.contents import THRESHOLD
from auditor.gui.pages.thresholds import ThresholdView
from benchmarks.gui.window_responsiveness import settle

_ROWS_PER_SITE = 300
_ROLES = Roles(
    target="y",
    environment="site",
    predictions=("risk",),
    trained_on="none",
    require=("sensitivity>=0.7", "specificity>=0.5"),
)


def cohort(sites: int, seed: int) -> pd.DataFrame:
    random, site = np.random.default_rng(seed), np.repeat(np.arange(sites), _ROWS_PER_SITE)
    margin = random.normal(-1, 1.3, len(site))
    outcome = random.binomial(1, expit(margin + random.normal(0, 0.4, sites)[site]))
    names = [f"University Teaching Hospital of the Northern Districts, number {n}" for n in site]
    return pd.DataFrame({"site": names, "risk": expit(margin), "y": outcome})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, nargs="+", default=[40])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    QApplication([])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        window = open_window(QSettings(f"{name}/window.ini", QSettings.Format.IniFormat), folder)
        window.resize(1280, 720)
        settle(window)
        bench, session = window.bench, window.bench.session
        for sites in options.sites:
            cohort(sites, options.seed).to_csv(table := folder / "cohort.csv", index=False)
            study = Study(data=Source(files=(table,)), roles=_ROLES, checks=("validation",))
            report = run_audit(study, session.registry, session.workers).report
            save_report(report, saved := folder / f"{sites}.json", session.registry, {})
            table.unlink()
            bench.file_actions.open([saved])
            settle(window)
            bench.results.open(THRESHOLD)
            settle(window)
            handle, times = bench.results.sheet.widget().findChild(ThresholdView).handle, []
            for at in (each for each in range(handle.maximum() + 1) if each != handle.value()):
                began = time.thread_time()
                handle.setValue(at)
                QApplication.processEvents()
                window.repaint()
                times.append(1000 * (time.thread_time() - began))
            print(
                f"{sites} sites, {len(times)} moves: median {statistics.median(times):.0f} ms, "
                f"slowest {max(times):.0f} ms of CPU"
            )
        window.stop()


if __name__ == "__main__":
    main()
