"""The shift measures and findings on generated data with exact answers."""

import argparse
import time

import numpy as np

from auditor.testing import SCENARIOS, make_dataset, run_check
from auditor_plugins.checks.shift import Shift


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", default="", help="Run the scenarios whose name holds this.")
    options = parser.parse_args()

    print(
        "| Scenario | Worst error | Covered | False rejections | False concerns | Missed | CPU s |"
    )
    print("|---" * 7 + "|")
    for name, scenario in SCENARIOS.items():
        if options.only not in name:
            continue
        truth = scenario.truth()
        errors, covered, rejections, false, missed = [], [], [], 0, 0
        start = time.process_time()
        for seed in range(options.seeds):
            data = make_dataset(scenario.draw(options.rows, seed), target="y", environment="site")
            section = run_check(Shift(), data, seed=seed)
            for measure in (each for each in section.measures if each.unit == "bits"):
                true = truth[measure.name]
                errors.append(measure.value - true)
                covered.append(measure.low - 1e-6 <= true <= measure.high + 1e-6)
                if true < 1e-6:
                    rejections.append(measure.p_value < 0.05)
            concerns = {f.code for f in section.findings if f.outcome == "concern"}
            false += len(concerns - set(scenario.present))
            missed += len(set(scenario.present) - concerns)
        seconds = (time.process_time() - start) / options.seeds
        print(
            f"| {name} | {max(errors, key=abs):+.4f} | {np.mean(covered):.0%} "
            f"| {sum(rejections)} of {len(rejections)} | {false} | {missed} | {seconds:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
