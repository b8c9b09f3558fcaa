"""R² for age on the IXI scans from the pretrained ResNet-18, by 5-fold cross-validation.

    python -m benchmarks.methods.pretrained_backbone

It downloads the weights. The scans are prepared as they are by default, and then left unregistered.
"""

import os
from pathlib import Path

import auditor

SEEDS = (0, 1, 2)


def main():
    folder = Path(os.environ["AUDITOR_DATA"], "ixi")
    for registration in ("auto", "none"):
        for seed in SEEDS:
            report = auditor.audit(
                folder / "participants.csv",
                images=folder / "t1_6mm",
                subject="MRID",
                target="Age",
                methods="uncontrolled",
                checks="performance",
                settings={
                    "uncontrolled": {"backbone": "pretrained"},
                    "nifti": {"registration": registration},
                },
                seed=seed,
            )
            r2 = report.measures.query("name == 'r2' and method == 'uncontrolled'").iloc[0]
            print(
                f"registration {registration}, seed {seed}: R² {r2.value:.3f} "
                f"({r2.low:.2f} to {r2.high:.2f}), {report.provenance.rows_used} scans",
                flush=True,
            )


if __name__ == "__main__":
    main()
