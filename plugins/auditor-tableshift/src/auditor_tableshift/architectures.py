"""The methods that differ from `mlp` in their network alone."""

from typing import TYPE_CHECKING

from pydantic import Field

from auditor.neural import NetworkMethod, TrainingSettings

if TYPE_CHECKING:
    from torch import nn

    from auditor.neural.inputs import Layout

_REVISITING = 'Gorishniy and others, "Revisiting Deep Learning Models for Tabular Data".'
HEADS = 4
_TRAINING = (
    "It is trained on the mean loss and stopped early, with weights averaged over late steps."
)


class Architecture(NetworkMethod):
    patience = 4
    # Deep networks are noisy from step to step, and a small budget allows no slow cooling.
    averaging = 100
    assumes = (
        "Whatever predicts in the training environments is used, whether or not it would last."
    )


class ResNetSettings(TrainingSettings):
    width: int = Field(
        default=64,
        ge=1,
        description="Width of each block.",
        json_schema_extra={"search": [16, 256]},
    )
    blocks: int = Field(default=2, ge=1, description="How many residual blocks there are.")
    dropout: float = Field(
        default=0.25, ge=0, lt=1, description="The share of hidden units left out at each step."
    )


class ResNet(Architecture):
    """A residual network for tables: each block adds a correction to what the last one gave."""

    id = "resnet"
    title = "Tabular ResNet"
    how = (
        "Residual blocks of batch normalisation, two dense layers and dropout, from the library "
        "rtdl-revisiting-models. " + _TRAINING
    )
    references = (_REVISITING,)
    settings: ResNetSettings

    def trunk(self, layout: "Layout") -> "nn.Module":
        from rtdl_revisiting_models import ResNet
        from torch import nn

        own = self.settings
        blocks = ResNet(
            d_in=layout.columns,
            d_out=None,
            n_blocks=own.blocks,
            d_block=own.width,
            d_hidden_multiplier=2,
            dropout1=own.dropout,
            dropout2=0,
        )
        return nn.Sequential(blocks, nn.BatchNorm1d(own.width), nn.ReLU())


class AttentionSettings(TrainingSettings):
    steps: int = Field(default=1500, ge=1, description="The most training steps.")
    width: int = Field(
        default=16,
        ge=HEADS,
        multiple_of=HEADS,
        description=f"Width of each column's embedding, which {HEADS} heads share.",
    )
    blocks: int = Field(default=2, ge=1, description="How many blocks of attention there are.")


class FtTransformer(Architecture):
    """A transformer for tables, in which every column is a token that attends to the others."""

    id = "ft-transformer"
    title = "FT-Transformer"
    reads_levels = True
    how = (
        "Each number and category is embedded as a token. A transformer from the library "
        "rtdl-revisiting-models gathers them in one more token, which gives the features. "
        + _TRAINING
    )
    references = (_REVISITING,)
    settings: AttentionSettings

    def trunk(self, layout: "Layout") -> "nn.Module":
        from auditor_tableshift.transformers import ft_transformer

        return ft_transformer(layout, self.settings.width, self.settings.blocks, HEADS)


class SaintSettings(AttentionSettings):
    blocks: int = Field(
        default=1, ge=1, description="How many pairs of attention blocks there are."
    )


class Saint(Architecture):
    """A transformer for tables, in which columns attend to each other and rows to other rows."""

    id = "saint"
    title = "SAINT"
    reads_levels = True
    how = (
        "Attention among a row's columns alternates with attention among the rows of a batch. A "
        "new row attends to itself and to a fixed sample of training rows, so that its prediction "
        "does not depend on the other new rows. There is no contrastive pre-training. " + _TRAINING
    )
    references = (
        'Somepalli and others, "SAINT: Improved Neural Networks for Tabular Data via Row '
        'Attention and Contrastive Pre-Training".',
    )
    settings: SaintSettings

    def trunk(self, layout: "Layout") -> "nn.Module":
        from auditor_tableshift.transformers import SaintTrunk

        return SaintTrunk(layout, self.settings.width, self.settings.blocks, HEADS, self.batch)


class TabTransformerSettings(AttentionSettings):
    blocks: int = Field(default=1, ge=1, description="How many blocks of attention there are.")


class TabTransformer(Architecture):
    """A transformer embeds each category in the light of the others. Numbers pass it by, so with
    no categories it is a plain network."""

    id = "tabtransformer"
    title = "TabTransformer"
    reads_levels = True
    how = (
        "The categories' embeddings pass through attention layers from the library pytorch-frame, "
        "and then join the standardised numbers in a network with two hidden layers. " + _TRAINING
    )
    references = (
        'Huang and others, "TabTransformer: Tabular Data Modeling Using Contextual Embeddings".',
    )
    settings: TabTransformerSettings

    def trunk(self, layout: "Layout") -> "nn.Module":
        from auditor_tableshift.transformers import TabTransformerTrunk

        return TabTransformerTrunk(layout, self.settings.width, self.settings.blocks, HEADS)


class NodeSettings(TrainingSettings):
    steps: int = Field(default=1500, ge=1, description="The most training steps.")
    trees: int = Field(
        default=32,
        ge=1,
        description="Trees in each layer.",
        json_schema_extra={"search": [16, 128]},
    )
    depth: int = Field(default=4, ge=1, le=8, description="Splits in each tree.")
    layers: int = Field(
        default=2, ge=1, description="Layers of trees. Each may split on those before it."
    )


class Node(Architecture):
    """Neural oblivious decision ensembles: layers of soft decision trees, learned by gradient."""

    id = "node"
    title = "NODE"
    batch = 256
    how = (
        "Each level of a tree chooses a few inputs by 1.5-entmax and compares their mix with one "
        "threshold. Later layers also read earlier trees. " + _TRAINING
    )
    references = (
        'Popov and others, "Neural Oblivious Decision Ensembles for Deep Learning on Tabular '
        'Data".',
    )
    settings: NodeSettings

    def trunk(self, layout: "Layout") -> "nn.Module":
        from auditor_tableshift.oblivious_trees import Ensemble

        own = self.settings
        return Ensemble(layout.sample, own.layers, own.trees, own.depth)
