"""The trunks of FT-Transformer, SAINT and TabTransformer. This module imports torch."""

import torch
from rtdl_revisiting_models import CategoricalEmbeddings, FTTransformerBackbone, LinearEmbeddings
from torch import Tensor, nn
from torch.nn import functional

from auditor.neural.inputs import Layout
from auditor.neural.networks import perceptron

_MOST_TOKENS = 128
_ROW_ATTENTION_WIDTH = 64
_HIDDEN = (64, 32)


class FewerTokens(nn.Module):
    """Attention costs the square of the tokens, so over 128 are first mixed linearly into 128."""

    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.count = min(tokens, _MOST_TOKENS)
        self.mix = nn.Linear(tokens, self.count) if self.count < tokens else nn.Identity()

    def forward(self, tokens: Tensor) -> Tensor:
        mixed: Tensor = self.mix(tokens.mT).mT
        return mixed


class Tokens(nn.Module):
    """(b, columns) to (b, `count`, width): a token that will gather the rest, then the columns'."""

    def __init__(self, layout: Layout, width: int, after_numbers: nn.Module) -> None:
        super().__init__()
        self.layout = layout
        self.summary = nn.Parameter(torch.randn(width) / width**0.5)
        self.numbers = nn.Sequential(LinearEmbeddings(layout.numbers, width), after_numbers)
        self.levels = CategoricalEmbeddings(list(layout.levels), width) if layout.levels else None
        self.fewer = FewerTokens(layout.columns)
        self.count = 1 + self.fewer.count

    def forward(self, table: Tensor) -> Tensor:
        numbers, codes = self.layout.split(table)
        tokens = self.numbers(numbers)
        if self.levels is not None:
            tokens = torch.cat([tokens, self.levels(codes)], dim=1)
        return torch.cat([self.summary.expand(len(table), 1, -1), self.fewer(tokens)], dim=1)


class FusedAttention(nn.Module):
    """A library's attention, by torch's kernel, which never holds every pair of tokens at once."""

    def __init__(self, heads: int, *layers: nn.Module) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = layers

    def forward(self, tokens: Tensor, others: Tensor | None = None) -> Tensor:
        others = tokens if others is None else others
        parts = self.query(tokens), self.key(others), self.value(others)
        query, key, value = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(query, key, value)
        mixed: Tensor = self.out(attended.transpose(1, 2).flatten(2))
        return mixed


def ft_transformer(layout: Layout, width: int, blocks: int, heads: int) -> nn.Module:
    transformer = FTTransformerBackbone(
        d_out=None,
        n_blocks=blocks,
        d_block=width,
        attention_n_heads=heads,
        # On a CPU, drawing a mask for every pair of tokens takes longer than attending does.
        attention_dropout=0,
        ffn_d_hidden_multiplier=4 / 3,
        ffn_dropout=0.1,
        residual_dropout=0,
    )
    for block in transformer.blocks:
        own = block["attention"]
        block["attention"] = FusedAttention(heads, own.W_q, own.W_k, own.W_v, own.W_out)
    tokens = Tokens(layout, width, nn.Identity())
    return nn.Sequential(tokens, transformer, nn.LayerNorm(width), nn.ReLU())


class RowAttention(nn.Module):
    """SAINT's intersample block: each row, with all its tokens joined, attends to other rows."""

    def __init__(self, tokens: int, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(width)
        self.into = nn.Linear(tokens * width, 3 * _ROW_ATTENTION_WIDTH)
        self.out = nn.Linear(_ROW_ATTENTION_WIDTH, tokens * width)
        # Other rows are mere noise at first, and would drown what a row says of itself.
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)
        # Adam moves each weight at one pace, so sums over many tokens are slowed to match the rest.
        self.pace = tokens**-0.5
        self.dense = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, tokens: Tensor, visible: Tensor | None) -> Tensor:
        """`visible` is (b, b): which rows each may attend to. None stands for all."""
        joined = self.into(self.pace * self.norm(tokens).flatten(1))
        query, key, value = joined.unflatten(1, (3, self.heads, -1)).movedim(0, 2)
        attended = functional.scaled_dot_product_attention(query, key, value, visible)
        tokens = tokens + self.pace * self.out(attended.movedim(1, 0).flatten(1)).view_as(tokens)
        corrected: Tensor = tokens + self.dense(tokens)
        return corrected


class SaintTrunk(nn.Module):
    """Outside training, each row sees only itself and `peers` training rows."""

    reference: Tensor

    def __init__(self, layout: Layout, width: int, blocks: int, heads: int, peers: int) -> None:
        super().__init__()
        self.register_buffer("reference", layout.sample[:peers].clone())
        self.tokens = Tokens(layout, width, nn.ReLU())
        self.among_columns = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, heads, 2 * width, 0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(blocks)
        )
        self.among_rows = nn.ModuleList(
            RowAttention(self.tokens.count, width, heads) for _ in range(blocks)
        )
        self.summarise = nn.Sequential(nn.LayerNorm(width), perceptron(width, _HIDDEN[-1]))

    def forward(self, table: Tensor) -> Tensor:
        rows, visible = len(table), None
        if not self.training:
            table = torch.cat([table, self.reference])
            visible = torch.eye(len(table), dtype=torch.bool, device=table.device)
            visible[:, rows:] = True
        tokens = self.tokens(table)
        for columns, others in zip(self.among_columns, self.among_rows, strict=True):
            tokens = others(columns(tokens), visible)
        features: Tensor = self.summarise(tokens[:rows, 0])
        return features


class TabTransformerTrunk(nn.Module):
    """The numbers come standardised. The published layer normalisation would erase one or two."""

    def __init__(self, layout: Layout, width: int, blocks: int, heads: int) -> None:
        from torch_frame.nn import TabTransformerConv

        super().__init__()
        self.layout, fewer = layout, FewerTokens(len(layout.levels))
        self.in_context = None
        if layout.levels:
            embeddings = CategoricalEmbeddings(list(layout.levels), width)
            layers = [TabTransformerConv(width, heads) for _ in range(blocks)]
            for layer in layers:
                own = layer.attn
                layer.attn = FusedAttention(heads, own.lin_q, own.lin_k, own.lin_v, own.lin_out)
            self.in_context = nn.Sequential(embeddings, fewer, *layers)
        self.dense = perceptron(layout.numbers + fewer.count * width, *_HIDDEN)

    def forward(self, table: Tensor) -> Tensor:
        joined, codes = self.layout.split(table)
        if self.in_context is not None:
            joined = torch.cat([joined, self.in_context(codes).flatten(1)], dim=1)
        features: Tensor = self.dense(joined)
        return features
