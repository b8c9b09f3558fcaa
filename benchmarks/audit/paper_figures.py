"""Reproduces figures of two papers through whole audits, and prints the numbers behind them.

reversal, proxies: Figures 2 and 5 of "When Shift Happens - Confounding Is to Blame".
crossover: Figure 1(d) of "A Shift in Perspective on Causality in Domain Generalization".
readmission: the first paper's covariate sets. AUDITOR_DATA names the folder of public data sets.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd

import auditor
from auditor.python_api import AuditReport
from auditor.tools.examples import causal_features_example

PROXIES = [f"proxy_{number}" for number in range(1, 21)]
SITES = {"target": "y", "environment": "site", "holdout": ("C", "D")}
CAUSAL = ["race", "gender", "age", "payer_code", "medical_specialty"]
NOT_CAUSAL = ["admission_type_id", "num_lab_procedures", "num_procedures", "num_medications"]


def hidden_confounder() -> pd.DataFrame:
    """U ~ N(μₑ, 1). Unit noise is added to X = 0.3U, Y = X − 2U and each proxy, 0.1U."""
    rng = np.random.default_rng(0)
    u = rng.normal(np.repeat([-2, 2, 0, 4], 4000))
    x = rng.normal(0.3 * u)
    columns = {"site": np.repeat(list("ABCD"), 4000), "u": u, "x": x, "y": rng.normal(x - 2 * u)}
    return pd.DataFrame(columns | {name: rng.normal(0.1 * u) for name in PROXIES})


def show(report: AuditReport, query: str, *keys: str) -> None:
    rows = report.measures.query(query)[["name", *keys, "value", "low", "high"]]
    print(rows.to_string(index=False, float_format="{:.3f}".format, na_rep="-"), end="\n\n")


def reversal() -> AuditReport:
    frame, errors = hidden_confounder(), "name == 'mse' and environment.isna()"
    for label, method, covariates in [
        ("X and U", "linear", ["x", "u"]),
        ("X and 20 proxies", "linear", ["x", *PROXIES]),
        ("X and environment statistics", "envstats", ["x"]),
        ("X", "linear", ["x"]),
    ]:
        checks = ["performance", "features"]
        report = auditor.audit(frame, **SITES, covariates=covariates, methods=method, checks=checks)
        print(label)
        show(report, f"{errors} and method == '{method}'", "split")
    show(report, "name.str.endswith('slope')", "feature")
    print([(f.feature, f.outcome) for f in report.findings if f.code == "reversal"])
    return report


def proxies() -> AuditReport:
    checks = ["proxies", "tiers"]
    report = auditor.audit(
        hidden_confounder(), **SITES, ignore="u", causal="x", methods="linear", checks=checks
    )
    show(report, "name == 'remaining_concept_shift'", "feature")
    show(report, "name == 'proxy_mse'", "feature")
    terms = ["conditional_informativeness", "feature_shift", "concept_shift"]
    show(report, f"name in {terms}", "split", "covariates")
    return report


def crossover() -> AuditReport:
    frame, roles = causal_features_example()
    report = auditor.audit(frame, **roles.model_dump(exclude_defaults=True), methods="linear")
    query = "check == 'tiers' and name == 'mse' and split == 'ood' and environment.notna()"
    show(report, query, "environment", "covariates")
    show(report, "name == 'crossover'", "covariates")
    return report


def readmission() -> AuditReport:
    path = Path(os.environ["AUDITOR_DATA"], "readmission/diabetic_data.csv.gz")
    ignored = ["encounter_id", "patient_nbr"]
    others = {*ignored, *CAUSAL, *NOT_CAUSAL, "readmitted", "admission_source_id"}
    report = auditor.audit(
        path,
        target="readmitted",
        positive=("<30", ">30"),
        environment="admission_source_id",
        holdout="7",
        ignore=ignored,
        causal=CAUSAL,
        arguably_causal=[name for name in pd.read_csv(path, nrows=0) if name not in others],
        categorical=("admission_type_id", "discharge_disposition_id"),
        checks="tiers",
    )
    show(report, "name == 'accuracy' and environment.isna()", "method", "split", "covariates")
    show(report, "name.str.startswith('sign_consistency')", "method")
    return report


def main() -> None:
    figures = {figure.__name__: figure for figure in (reversal, proxies, crossover, readmission)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=figures)
    parser.add_argument("--out", type=Path, help="Also save the last audit, as .pdf or .json.")
    options = parser.parse_args()
    report = figures[options.figure]()
    if options.out:
        report.save(options.out)


if __name__ == "__main__":
    main()
