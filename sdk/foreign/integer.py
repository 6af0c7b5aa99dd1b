"""SFace in 8-bit integers throughout, for a CPU. A general quantiser would leave each of its 27 PRelus in float.

It needs no sample pictures: each batch norm states its channels' means and spreads. Every channel gets its own step,
which the next layer's weights undo, so ONNX Runtime sees a single scale.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_START = ["Sub", "Mul"]
_UNIT = ["Conv", "BatchNormalization", "PRelu"]
_END = ["BatchNormalization", "Flatten", "Gemm", "BatchNormalization"]
_PASSIVE = ("Constant", "Dropout", "Identity")
_ZERO = 88  # The code of 0. PRelu shrinks what lies below it, so that side gets fewer codes.
_SPREADS_ABOVE, _SPREADS_BELOW = 9, 5.5  # How far from its mean a channel may go before it is clipped.


def to_integers(source: onnx.GraphProto, constants: dict[str, onnx.TensorProto]) -> onnx.ModelProto | None:
    """None, unless `source` is a plain chain of SFace's kinds of layer. The result has our interface."""
    nodes = [node for node in source.node if node.op_type not in _PASSIVE]
    units = (len(nodes) - len(_START) - len(_END)) // len(_UNIT)
    if [node.op_type for node in nodes] != _START + _UNIT * units + _END:
        return None
    layers = iter(_Layer(node, constants) for node in nodes)
    (centre,), (gain,) = (next(layers).arrays[0].ravel().tolist() for _ in _START)
    chain = _Chain(centre, gain)
    for _ in range(units):
        chain.add_unit(next(layers), next(layers), next(layers))
    norm, _, linear, last_norm = layers
    return chain.finish(norm, linear, last_norm)


class _Layer:
    def __init__(self, node: onnx.NodeProto, constants: dict[str, onnx.TensorProto]) -> None:
        self.arrays = [numpy_helper.to_array(constants[name]).astype(np.float32) for name in node.input[1:]]
        self.options = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}

    def affine(self) -> tuple[np.ndarray, np.ndarray]:
        """A batch norm as a gain and an offset."""
        scale, shift, mean, variance = self.arrays
        gain = scale / np.sqrt(variance + self.options.get("epsilon", 1e-5))
        return gain, shift - gain * mean


class _Chain:
    """At its end, a channel's true value is `steps` × (code − `zero`) + `offset`."""

    def __init__(self, centre: float, gain: float) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._tensors: list[onnx.TensorProto] = []
        self._end = self._add("Transpose", "pixels", perm=[0, 3, 1, 2])
        self._steps, self._zero = np.full(3, gain), round(centre)
        self._offset = gain * (self._zero - centre)

    def add_unit(self, conv: _Layer, norm: _Layer, prelu: _Layer) -> None:
        weights, slopes = conv.arrays[0], prelu.arrays[0].ravel()
        if len(self._nodes) == 1:
            weights = weights[:, ::-1]  # It reads RGB.
        gain, offset = norm.affine()
        offset += gain * (sum(conv.arrays[1:]) + self._offset * weights.sum(axis=(1, 2, 3)))
        depthwise = conv.options.get("group", 1) > 1
        weights = weights * (self._steps[:, None, None, None] if depthwise else self._steps[:, None, None])

        # PRelu(x) is max(x, a·x) for a slope a up to 1. For a steeper one, it is −a·PRelu(−x) with the slope 1/a.
        steep = slopes > 1
        sign = np.where(steep, -1, 1)
        mean, spread = sign * norm.arrays[1], np.abs(gain) * np.sqrt(norm.arrays[3])
        reach = np.maximum((mean + _SPREADS_ABOVE * spread) / (255 - _ZERO), (_SPREADS_BELOW * spread - mean) / _ZERO)
        steps = sign * np.maximum(reach, 1e-12)
        x = self._convolve(self._end, weights * (gain / steps)[:, None, None, None], offset / steps, conv.options)
        self._zero, self._offset = _ZERO, 0
        gentle = np.divide(1, slopes, where=steep, out=slopes.copy()).reshape(-1, 1, 1, 1)
        self._end = self._add("Max", x, self._convolve(x, gentle, np.zeros(len(slopes)), {"group": len(slopes)}))
        self._steps = steps * np.where(steep, slopes, 1)

    def finish(self, norm: _Layer, linear: _Layer, last_norm: _Layer) -> onnx.ModelProto:
        (gain, offset), (last_gain, last_offset) = norm.affine(), last_norm.affine()
        matrix = linear.arrays[0] if linear.options.get("transB") else linear.arrays[0].T
        matrix = matrix.reshape(len(matrix), len(gain), -1).transpose(0, 2, 1)  # Channels last, as the codes are.
        shift = last_gain * (matrix.sum(axis=1) @ offset + sum(linear.arrays[1:])) + last_offset
        codes, scales = _quantise((matrix * (gain * self._steps)).reshape(len(matrix), -1), 63)
        flat = self._add("Flatten", self._add("Transpose", self._end, perm=[0, 2, 3, 1]))
        sums = self._add("Cast", self._add("MatMulInteger", flat, codes.T, np.uint8(_ZERO)), to=TensorProto.FLOAT)
        self._add("Add", self._add("Mul", sums, scales * last_gain), shift.astype(np.float32))
        self._nodes[-1].output[0] = "output"
        pixels = helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["n", 112, 112, 3])
        output = helper.make_tensor_value_info("output", TensorProto.FLOAT, ["n", len(matrix)])
        graph = helper.make_graph(self._nodes, "integers", [pixels], [output], self._tensors)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)

    def _convolve(self, x: str, weights: np.ndarray, bias: np.ndarray, options: dict[str, Any]) -> str:
        # Without VNNI, x86 adds two of a dense layer's products in 16 bits. With 7-bit weights they cannot saturate.
        codes, scales = _quantise(weights, 127 if options.get("group", 1) > 1 else 63, np.abs(bias) / 2**24)
        one, no_zeros, biases = np.float32(1), np.zeros(len(codes), np.int8), (bias / scales).round().astype(np.int32)
        inputs = x, one, np.uint8(self._zero), codes, scales, no_zeros, one, np.uint8(_ZERO), biases
        return self._add("QLinearConv", *inputs, **options)

    def _add(self, op: str, *inputs: str | np.ndarray | np.generic, **options: Any) -> str:
        name = f"{op}_{len(self._nodes)}"
        names = [value if isinstance(value, str) else f"{name}/{k}" for k, value in enumerate(inputs)]
        for label, value in zip(names, inputs, strict=True):
            if not isinstance(value, str):
                self._tensors.append(numpy_helper.from_array(np.asarray(value), label))
        self._nodes.append(helper.make_node(op, names, [name], name, **options))
        return name


def _quantise(weights: np.ndarray, most: int, least_scale: np.ndarray | float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Codes, and a scale for each row."""
    rows = weights.reshape(len(weights), -1)
    scales = np.maximum(np.abs(rows).max(axis=1) / most, least_scale + 1e-20).astype(np.float32)
    return (rows / scales[:, None]).round().astype(np.int8).reshape(weights.shape), scales
