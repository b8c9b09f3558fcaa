"""The backbones `pretrained` and `finetuned`, which start from a ResNet's given weights."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Backbone,
    Context,
    Dataset,
    FeatureMap,
    InputError,
    ModelState,
    Needs,
    Option,
    Settings,
)

if TYPE_CHECKING:
    from auditor_plugins.backbones.resnet_features import ResNetFeatures

_WEIGHTS = "model.safetensors"


class PretrainedSettings(Settings):
    model: str = Field(
        default="timm/resnet18.a1_in1k",
        description="A ResNet on the Hugging Face hub. It is downloaded once, when this backbone "
        "is first used. Nothing of your data is sent.",
    )
    weights_file: Path | None = Field(
        default=None,
        description=f"A ResNet's .safetensors file, or a folder with {_WEIGHTS}, to use instead. "
        "A 3D one is given whole volumes.",
    )
    slices: int = Field(default=3, ge=1, le=32, description="Slices across each of the three axes.")
    size: int = Field(default=128, ge=8, le=512, description="Pixels along each side of a slice.")


class Pretrained(Backbone):
    """A ResNet that has learned from photographs, applied to slices of each scan and not trained
    further. Choosing it downloads its weights, unless you give a file."""

    id = "pretrained"
    title = "Pretrained ResNet"
    needs = Needs(WITH_SURVIVAL, images=True, weights=True)
    uses_torch = True
    learns_from_target = False
    settings: PretrainedSettings

    @classmethod
    def parts(cls, path: Path) -> tuple[Path, ...]:
        return (path / _WEIGHTS,) if (path / _WEIGHTS).is_file() else ()

    def fit(self, train: Dataset, context: Context) -> "ResNetFeatures":
        from auditor_plugins.backbones.resnet_features import ResNetFeatures

        own = self.settings
        if own.weights_file is None:
            path, name = self._fetched(), own.model
        else:
            path, name = (
                next(iter(self.parts(own.weights_file)), own.weights_file),
                own.weights_file.name,
            )
        if not path.is_file() or path.suffix.lower() != ".safetensors":
            raise InputError(
                f'"{own.weights_file}" is neither a .safetensors file nor a folder with '
                f"{_WEIGHTS}. Weights in other formats can run code when opened. Where you trust "
                'them, convert them: safetensors.torch.save_model(model, "model.safetensors").',
                Option(f"{self.id}.weights_file"),
            )
        return ResNetFeatures.fit(path, name, own.slices, own.size, train, context)

    def restore(self, state: ModelState, context: Context) -> FeatureMap:
        from auditor_plugins.backbones.resnet_features import ResNetFeatures

        return ResNetFeatures.restore(state, context)

    def _fetched(self) -> Path:
        """From the hub's own cache if it is there, and then with no connection at all."""
        model, instead = self.settings.model, Option(f"{self.id}.weights_file")
        # The library reads these as it is imported.
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
        try:
            import huggingface_hub as hub
        except ImportError:
            raise InputError(
                f'Downloading "{model}" needs the extra "hub". In the project\'s folder: pip '
                f'install ".[hub]". Or fetch its {_WEIGHTS} yourself, and name that file.',
                instead,
            ) from None
        try:
            cached = hub.try_to_load_from_cache(model, _WEIGHTS)
            return Path(cached if isinstance(cached, str) else hub.hf_hub_download(model, _WEIGHTS))
        except Exception as error:
            raise InputError(
                f'The weights of "{model}" could not be downloaded ({type(error).__name__}). Check '
                f"its name and the connection, or fetch its {_WEIGHTS} elsewhere and name it.",
                instead,
            ) from None


class FinetunedSettings(PretrainedSettings):
    stages: int = Field(
        default=5,
        ge=1,
        le=5,
        description="How many of the ResNet's five stages learn, from the last.",
    )
    steps: int = Field(default=500, ge=1, description="The most training steps.")
    batch: int = Field(default=16, ge=1, description="Scans in each training step.")
    learning_rate: float = Field(default=1e-4, gt=0, description="AdamW's step size.")
    weight_decay: float = Field(default=0.01, ge=0, description="AdamW's weight decay.")
    patience: int = Field(
        default=3,
        ge=1,
        description="Training stops after this many checks with no gain on held-back scans.",
    )


class Finetuned(Pretrained):
    """The same ResNet, or your own in 2D or 3D, trained further on the target and so cross-fitted.
    It is slow without a GPU. Choosing it downloads its weights, unless you give a file."""

    id = "finetuned"
    title = "Fine-tuned ResNet"
    learns_from_target = True
    settings: FinetunedSettings

    def fit(self, train: Dataset, context: Context) -> "ResNetFeatures":
        from auditor.neural.schedule import Schedule

        own = self.settings
        schedule = Schedule(own.steps, own.batch, own.learning_rate, own.weight_decay, own.patience)
        return super().fit(train, context).tuned(own.stages, schedule, train, context)
