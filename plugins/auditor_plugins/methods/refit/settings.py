"""The settings of the refit and of its baselines."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from auditor.api import Context, Dataset, Settings
from auditor.api.confounder_terms import ConfounderTerms
from auditor.neural.backbone_choice import AUTOMATIC
from auditor_plugins.methods.refit.ensemble import CrossFit, Scheme


class LayerSettings(Settings):
    backbone: str = Field(
        default=AUTOMATIC,
        description="Where the features come from: identity, mlp, voxels, cnn or another "
        "backbone's id. With auto, it is chosen from the data and the device.",
        json_schema_extra={"names": "backbone"},
    )
    scheme: Scheme = Field(
        default="cross-fit",
        description="Which rows the last layer is fitted on, if the backbone learns from the "
        "target: each fold in turn, one fold only, or the backbone's own rows, which leaves bias.",
    )
    folds: int = Field(
        default=2,
        ge=2,
        description="Cross-fitting folds. A backbone that ignores the target needs none.",
    )

    def in_force(self, context: Context) -> "LayerSettings":
        """A baseline follows the refit unless told otherwise, so that the two are alike."""
        names = set(LayerSettings.model_fields)
        refit = context.method("refit").settings.model_dump(include=names)
        return LayerSettings(**refit | self.model_dump(include=names, exclude_unset=True))

    def crossfit(self, train: Dataset, context: Context) -> CrossFit:
        own = self.in_force(context)
        return CrossFit.of(train, own.backbone, own.scheme, own.folds, context)


class TermSettings(Settings):
    shape: Literal["spline", "linear"] = Field(
        default="spline", description="The form of a numeric confounder's effect."
    )
    knots: int = Field(
        default=5, ge=0, le=50, description="The most inner knots of a spline. Few rows get fewer."
    )

    def terms(self, train: Dataset) -> ConfounderTerms:
        return ConfounderTerms.fit(train.z, self.knots if self.shape == "spline" else None)


class PosthocSettings(TermSettings, LayerSettings):
    pass


class RefitSettings(TermSettings, LayerSettings):
    population: Literal["auto", "training", "predicted", "balanced"] = Field(
        default="auto",
        description="Whom a marginalised prediction is for: the training rows, the rows being "
        "predicted, or a balanced population, whose confounders are unrelated to the target. That "
        "suits a numeric target that causes the inputs. auto chooses it for age from scans and for "
        "inputs that are all anti-causal, and otherwise the training rows.",
    )
    population_file: Path | None = Field(
        default=None,
        description="A table with a column for each confounder, to average over instead.",
    )


class AdditiveNetworkSettings(TermSettings):
    features: int = Field(default=32, ge=1, description="Width of the last hidden layer.")
    steps: int = Field(default=3000, ge=1, description="The most training steps.")
    learning_rate: float | None = Field(
        default=None, gt=0, description="AdamW's step size: 0.003 for tables, 0.001 for scans."
    )
    most_voxels: int = Field(
        default=300_000,
        ge=1,
        description="A grid with more voxels than this is first averaged in blocks.",
    )
