"""The check `control`: what the refit shows about each confounder."""

from auditor.api import Check, hookimpl
from auditor_plugins.checks.control.check import Control


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Control]
