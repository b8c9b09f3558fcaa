"""Finds the hidden layers of an ONNX graph, and cuts the graph off at one."""

from collections.abc import Iterable, Sequence
from typing import Any

_LINEAR = {"Gemm", "MatMul", "Conv"}
# What may stand between the last layer and the output: links, scalings and changes of shape.
_AFTER_THE_LAST_LAYER = set(
    """Abs Add ArgMax ArrayFeatureExtractor AveragePool BatchNormalization Cast CastLike Clip Concat
    Div Dropout Elu Exp Expand Flatten Gather GlobalAveragePool GlobalMaxPool Greater HardSigmoid
    Identity If LeakyRelu Less Log LogSoftmax MatMul Max Mean Min Mul Neg Pow Reciprocal ReduceMax
    ReduceMean ReduceSum Relu Reshape Sigmoid Slice Softmax Softplus Split Sqrt Squeeze Sub Sum Tanh
    Transpose Unsqueeze Where ZipMap""".split()  # noqa: SIM905
)
_WITH_WEIGHTS = _LINEAR | {"ConvTranspose", "Einsum", "GRU", "LSTM", "MatMulInteger", "RNN"}


class Layers:
    """Of a GraphProto, whose nodes are in the order in which they run."""

    def __init__(self, graph: Any) -> None:
        self._graph = graph
        self._maker = {name: node for node in graph.node for name in node.output}
        constants = {tensor.name for tensor in graph.initializer}
        self._varying = {slot.name for slot in graph.input} - constants
        self.hidden: set[str] = set()
        """Every tensor that has passed through weights."""
        for node in graph.node:
            read = self._varying_inputs(node)
            if read and node.op_type not in ("Shape", "Size"):
                self._varying.update(node.output)
                if node.op_type in _WITH_WEIGHTS or self.hidden.intersection(read):
                    self.hidden.update(node.output)

    def choices(self) -> tuple[str, ...]:
        """What each layer after the first is given, the last first."""
        nodes = filter(self._is_linear, reversed(self._graph.node))
        given = (name for node in nodes for name in self._varying_inputs(node))
        return tuple(dict.fromkeys(name for name in given if name in self.hidden))

    def named(self, name: str) -> tuple[str, ...]:
        return (name,) if name in self.hidden else ()

    def last(self, output: str) -> tuple[str, ...]:
        """What the linear layers that make `output` are given: one tensor, unless it adds several
        heads. Empty if it is made in another way, or from no hidden layer."""
        found, pending, seen = [], [output], set[str]()
        while pending:
            if (name := pending.pop()) in seen:
                continue
            seen.add(name)
            if (node := self._maker.get(name)) is None:
                found.append(name)
            elif self._is_linear(node) and not self._is_fixed_sum(node):
                found += self._varying_inputs(node)
            elif node.op_type in _AFTER_THE_LAST_LAYER:
                pending += self._varying_inputs(node)
            else:
                return ()
        return tuple(dict.fromkeys(found)) if self.hidden.intersection(found) else ()

    def needed_for(self, tensors: Sequence[str]) -> tuple[list[Any], set[str]]:
        """The nodes that compute these, in order, and the names of all that they read."""
        nodes, names = [], set(tensors)
        for node in reversed(self._graph.node):
            if names.intersection(node.output):
                nodes.append(node)
                names.update(_inputs(node))
        return nodes[::-1], names

    def _is_linear(self, node: Any) -> bool:
        return node.op_type in _LINEAR and len(self._varying_inputs(node)) == 1

    def _is_fixed_sum(self, node: Any) -> bool:
        """As when the probabilities of age bands are weighted by the bands' middles."""
        maker = self._maker.get(self._varying_inputs(node)[0])
        return node.op_type == "MatMul" and maker is not None and maker.op_type == "Softmax"

    def _varying_inputs(self, node: Any) -> list[str]:
        return [name for name in dict.fromkeys(_inputs(node)) if name in self._varying]


def _inputs(node: Any) -> Iterable[str]:
    """With what its subgraphs read from outside."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _inputs(inner)
