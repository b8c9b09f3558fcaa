"""For plugins that train torch networks: a base class for methods, and the one training loop.

The names here import no torch, and neither do `backbone_choice`, `placement` and `schedule`. Every
other module does, so import those only once a job runs. Tensors are always made on a named device,
never on torch's default one.

The devices, the loop, the networks and the losses load with torch and numpy alone, so that
`benchmarks/gpu` can try them on a machine where nothing is installed.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from auditor.neural.method import NetworkMethod, PerceptronSettings, TrainingSettings

__all__ = ["NetworkMethod", "PerceptronSettings", "TrainingSettings"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        from auditor.neural import method

        return getattr(method, name)
    raise AttributeError(f"module 'auditor.neural' has no attribute {name!r}")
