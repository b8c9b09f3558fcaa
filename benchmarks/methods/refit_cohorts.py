"""Default audits of NIfTI cohorts through the real command, with their time and peak memory.

`volumes` is the simulation as noisy 3D files in mixed orientations. `stroke` goes from the 1 mm
lesion masks under AUDITOR_DATA to a PDF. Each run starts with an empty image cache. Memory is the
largest sum of resident sizes over the command's processes, which counts shared pages in each.
"""

import argparse
import contextlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import psutil

from benchmarks.methods.simulation import Discs, render


def run_command(folder: Path, *arguments: str | Path) -> list[dict]:
    """Run an audit, print its cost, and return the report's sections."""
    outputs = ["--out", folder / "report.pdf", "--out", folder / "report.json"]
    command = [sys.executable, "-m", "auditor", "run", *map(str, [*arguments, *outputs])]
    start, peak, seconds = time.monotonic(), 0, {}
    with (folder / "terminal.txt").open("w") as terminal:
        environment = os.environ | {"AUDITOR_CACHE": str(folder / "cache")}
        process = psutil.Popen(command, env=environment, stdout=terminal)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                seconds |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
            time.sleep(0.1)
    print(
        f"exit {process.returncode}, {time.monotonic() - start:.0f} s, "
        f"{sum(seconds.values()):.0f} CPU s, {peak / 1e9:.2f} GB"
    )
    sections = json.loads((folder / "report.json").read_text())["sections"]
    print({f["code"]: f["outcome"] for section in sections for f in section["findings"]})
    return sections


def volumes(folder: Path, options: argparse.Namespace) -> None:
    for seed in range(options.seeds):
        truth = Discs(options.effect, options.signal, task=options.task).draw(options.rows, seed)
        random = np.random.default_rng(seed)
        names = [f"{row}.nii" for row in range(len(truth))]
        for name, scan in zip(names, render(truth, side=16, depth=16), strict=True):
            scan += 0.1 * random.standard_normal(scan.shape, np.float32)
            order = np.column_stack([random.permutation(3), random.choice([-1, 1], 3)])
            image = nibabel.Nifti1Image(scan, np.diag([2.0, 2.0, 2.0, 1.0]))
            nibabel.save(image.as_reoriented(order), folder / name)
        truth[["y", "z"]].assign(image=names).to_csv(folder / "table.csv", index=False)
        roles = ["--target", "y", "--confounder", "z", "--image-column", "image"]
        run_command(folder, folder / "table.csv", *roles, "--predictions", folder / "out.csv")
        for method, rows in pd.read_csv(folder / "out.csv").groupby("method"):
            rows = rows.set_index("row")
            error = ((rows["input_effect"] - truth["input_effect"]) ** 2).mean()
            mean = rows["marginalised" if method == "refit" else "prediction"]
            gap = (mean - truth["marginalised"]).abs().mean()
            print(f"  {method}: error of f_X {error:.4f}, from the marginalised truth {gap:.4f}")


def stroke(folder: Path, options: argparse.Namespace) -> None:
    table = Path(os.environ["AUDITOR_DATA"], "stroke/scans.tsv")
    roles = ["--target", "nihss", "--confounder", "age", "--confounder", "sex"]
    for section in run_command(folder, table, "--image-column", "image", *roles, *options.extra):
        for m in section["measures"]:
            if section["check"] == "performance" and m["name"] == "r2" and not m["environment"]:
                print(f"  {m['method']}, {m['split']}: R² {m['value']:.3f}")


def main() -> None:
    cohorts = {"volumes": volumes, "stroke": stroke}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", choices=cohorts)
    parser.add_argument("--rows", type=int, default=1600)
    parser.add_argument("--task", default="continuous")
    parser.add_argument("--effect", type=float, default=1.0)
    parser.add_argument("--signal", type=float, default=1.0)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="Keep the files and reports here.")
    parser.add_argument("--extra", nargs=argparse.REMAINDER, default=[], help="For `auditor run`.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cohorts[options.cohort](options.folder or Path(scratch), options)


if __name__ == "__main__":
    main()
