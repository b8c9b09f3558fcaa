"""Methods that wrap another. None imports torch or xgboost, so each can wrap either."""

from auditor.api import Method, hookimpl
from auditor_plugins.methods.remedies.methods import EnvironmentStatistics, Experts, Search


@hookimpl
def auditor_methods() -> list[type[Method]]:
    return [EnvironmentStatistics, Experts, Search]
