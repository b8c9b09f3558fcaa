"""Installs the last commit as a wheel and from a git URL, and audits the example with each.

Each route gets a new virtual environment with only torch installed first, so every other library
is at the newest version that the project allows. The audit runs in an empty folder.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pypdf import PdfReader

ROOT = Path(__file__).resolve().parents[2]
ROUTES = ("wheel", "git")


def measure(route: str, folder: Path) -> str:
    programs = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
    pip = [programs / "python", "-m", "pip", "--quiet"]
    pins = (ROOT / "installer" / "constraints.txt").read_text().splitlines()
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    subprocess.run([*pip, "install", *(p for p in pins if p.startswith("torch=="))], check=True)
    source = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, source], check=True)
        source = str(next(folder.glob("*.whl")))
    subprocess.run([*pip, "install", source], check=True)
    installed = time.perf_counter()
    elsewhere = folder / "elsewhere"
    elsewhere.mkdir()
    subprocess.run(
        [programs / "auditor", "example", "--out", "audit.pdf"],
        cwd=elsewhere,
        env=os.environ | {"AUDITOR_CACHE": str(folder / "cache")},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    audited = time.perf_counter()
    pages = PdfReader(elsewhere / "audit.pdf").pages
    if "920 rows" not in pages[0].extract_text():
        sys.exit(f"{route}: page one does not describe the example.")
    return (
        f"{route}: installed in {installed - started:.0f} s, "
        f"audited in {audited - installed:.0f} s, {len(pages)} pages"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--route", choices=ROUTES, action="append", help="default: both")
    for route in parser.parse_args().route or ROUTES:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(route, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
