"""Control for confounders by refitting a network's last layer.

After Pfeuffer, Rane, Ritter and Greven, "Controlling for Omitted Variable Bias in Deep Neural
Networks". Only `methods` and `terms` may be imported before a job runs: the rest import torch.
"""

from auditor.api import Method, hookimpl
from auditor_plugins.methods.refit.methods import Posthoc, Refit, Uncontrolled


@hookimpl
def auditor_methods() -> list[type[Method]]:
    return [Refit, Uncontrolled, Posthoc]
