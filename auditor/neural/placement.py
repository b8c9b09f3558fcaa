"""Whether a problem is worth a GPU. This module imports no torch, which is slow to load."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from auditor.api import Context

# A smaller problem is thousands of tiny operations, each of which a GPU must be sent and waited
# for. The size is reasoned, and has not been measured on a GPU.
NUMBERS_WORTH_A_GPU = 4_000_000


def may_use_gpu(context: "Context", numbers: float, *, float64: bool = False) -> bool:
    """False where `devices.choose_device` is sure to choose the CPU.

    `numbers` is the size of one step of the work: a matrix's entries, or a batch's multiplications.
    """
    if context.device != "auto":
        return context.device != "cpu"
    # Apple's GPU has no float64.
    return numbers >= NUMBERS_WORTH_A_GPU and not (float64 and sys.platform == "darwin")
