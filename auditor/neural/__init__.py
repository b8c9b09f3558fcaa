"""For plugins that train torch networks: a base class for methods, and the one training loop.

The names here import no torch, and neither does `backbone_choice`. Every other module does, so
import those only once a job runs. Tensors are always made on a named device, never on torch's
default one.
"""

from auditor.neural.method import NetworkMethod, PerceptronSettings, TrainingSettings

__all__ = ["NetworkMethod", "PerceptronSettings", "TrainingSettings"]
