"""Predictions as jobs get them. Every check reads them, so each is written and digested once."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self, cast

from auditor.api import FitRequest, Predictions
from auditor.engine.running.store import content_digest, read_mapped, write_mapped


@dataclass(frozen=True)
class SentPredictions:
    content: Predictions | Path
    digest: str

    @classmethod
    def of(cls, predictions: Predictions, file: Path | None = None) -> Self:
        """Without a `file` that the workers can map, each job carries a copy."""
        # The training rows are many, and follow from the data and the seed.
        fits = [vars(fit) | {"split": fit.split.test} for fit in predictions.fits]
        if file:
            write_mapped(file, predictions)
        return cls(file or predictions, content_digest((predictions.scale, fits)))

    def read(self) -> Predictions:
        if isinstance(self.content, Path):
            return cast(Predictions, read_mapped(self.content))
        return self.content


class PredictionSender:
    """For one audit. `folder` is None if its workers are on other machines."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._sent: dict[FitRequest, SentPredictions] = {}

    def __call__(
        self, predictions: Mapping[FitRequest, Predictions]
    ) -> dict[FitRequest, SentPredictions]:
        for request, each in predictions.items():
            if request not in self._sent:
                file = self._folder and self._folder / f"predictions-{len(self._sent)}"
                self._sent[request] = SentPredictions.of(each, file)
        return {request: self._sent[request] for request in predictions}
