"""Every test and timing of the GPU code, as a Markdown table.

    python benchmarks/gpu [--device cuda|mps|cpu]

It needs Python 3.11, torch, numpy 2 and this checkout, and installs nothing. It exits with status 1
if a line misses its target. `--device cpu` is a rehearsal at small sizes, in which torch on the CPU
stands in for the card.
"""

import argparse
import sys
import traceback
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[2]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=("cuda", "mps", "cpu"), default="cuda")
    device = torch.device(parser.parse_args().device)
    if not getattr(torch, device.type).is_available():
        parser.error(f"torch {torch.__version__} finds no {device}. To rehearse: --device cpu.")
    sys.path[:0] = str(ROOT), str(ROOT / "plugins")
    from benchmarks.gpu import last_layer, memory, networks
    from benchmarks.races.timing import Line

    name = torch.cuda.get_device_name() if device.type == "cuda" else device.type
    print(f"{name}, torch {torch.__version__}, {torch.get_num_threads()} threads of the CPU\n")
    print(f"| Work | On {device} | Beside | Result | Target | |", "|---" * 6 + "|", sep="\n")
    checks = [*networks.checks(device), memory.smaller_batch]
    if device.type != "mps":  # It has no float64.
        checks += [*last_layer.checks(device), memory.layer_on_the_cpu]
    missed = False
    for check in checks:
        # One fault must not cost the rest of a borrowed machine's time.
        try:
            line = check(device)
        except Exception as error:
            traceback.print_exc()
            work = getattr(check, "func", check).__name__
            line = Line(work, "", "", type(error).__name__, "it runs", False)
        print(line, flush=True)
        missed |= line.met is not None and not line.met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
