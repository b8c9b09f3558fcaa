"""A GPU that the user named, in an audit where nothing runs on one.

Plugins that use torch refuse a device that is absent. Without them, nothing would notice.
"""

from dataclasses import dataclass

from auditor.api import InputError
from auditor.engine.running.context import JobContext
from auditor.engine.running.jobs import StoredJob
from auditor.engine.running.probes import probe

_AVAILABLE = {"cuda": "torch.cuda.is_available()", "mps": "torch.backends.mps.is_available()"}


@dataclass(frozen=True, kw_only=True)
class IdleDeviceJob(StoredJob):
    """It goes wherever a job that used torch would, which on a cluster is a worker with a GPU."""

    label: str = "Looking for the device"
    uses_torch: bool = True

    def work(self, context: JobContext) -> None:
        device = self.study.device
        if not probe(f"import torch\nanswer = {_AVAILABLE[device]}"):
            raise InputError(
                f'The device "{device}" is not available: this computer has none, or its torch was '
                "built without it. Nothing in this audit needs one, so use --device auto."
            )
        context.note(f'Nothing in this audit uses torch, so the device "{device}" stood idle.')
