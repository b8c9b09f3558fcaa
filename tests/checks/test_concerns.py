import inspect
import re
from pathlib import Path

from auditor.api import Check
from auditor.engine.audit.faults import CONCERNS

MANUAL = (Path(__file__).parents[2] / "docs" / "findings.md").read_text(encoding="utf-8")


def test_the_manual_lists_exactly_the_declared_concerns_gravest_first(registry):
    listed = re.findall(r"^\| \[`([\w-]+)`", MANUAL.partition("never concerns")[0], re.MULTILINE)
    ours = [
        check for check in registry.all(Check) if check.__module__.startswith("auditor_plugins")
    ]
    declared = [*CONCERNS, *(concern for check in ours for concern in check.concerns)]
    ranked = sorted(declared, key=lambda concern: concern.gravity)
    assert list(dict.fromkeys(concern.code for concern in ranked)) == listed


def test_a_check_declares_every_concern_that_it_words(registry):
    codes = set(re.findall(r"^\| \[`([\w-]+)`", MANUAL.partition("never concerns")[0], re.M))
    for check in registry.all(Check):
        folder = Path(inspect.getfile(check)).parent
        source = "".join(file.read_text(encoding="utf-8") for file in folder.glob("*.py"))
        worded = codes & set(re.findall(r'code ?= ?"([\w-]+)"', source))
        assert worded == {concern.code for concern in check.concerns}, check.id
