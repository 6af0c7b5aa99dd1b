"""Gives another project's graph our interface: uint8 "pixels" (N, H, W, C) of any batch in, one "output" out."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from sdk.cells import STRIDES
from sdk.errors import ModelError
from sdk.foreign.integer import to_integers

_OLDEST_OPSET = 13  # The first with per-channel quantisation.
_LUMA = np.array([[0.114], [0.587], [0.299]], np.float32)


def yunet(path: Path) -> onnx.ModelProto:
    """YuNet, for BGR pictures with sides that are multiples of 32, in the layout of `sdk.cells`."""
    model = _load(path)
    if not {f"{kind}_{s}" for kind in ("cls", "obj", "bbox", "kps") for s in STRIDES} <= {
        o.name for o in model.graph.output
    }:
        raise ModelError(f"'{path}' does not have YuNet's outputs. Use its 2023mar release or a later one.")
    _read_pixels(model, ["h", "w"], [])
    nodes = model.graph.node
    for s in STRIDES:
        nodes.append(helper.make_node("Mul", [f"cls_{s}", f"obj_{s}"], [f"product_{s}"]))
        nodes.append(helper.make_node("Sqrt", [f"product_{s}"], [f"score_{s}"]))
        nodes.append(helper.make_node("Concat", [f"score_{s}", f"bbox_{s}", f"kps_{s}"], [f"rows_{s}"], axis=2))
    nodes.append(helper.make_node("Concat", [f"rows_{s}" for s in STRIDES], ["rows"], axis=1))
    return _finish(model, "rows", 3)


def arcface(path: Path) -> onnx.ModelProto:
    """An embedder of RGB 112×112 crops. It gets x / 127.5 − 1, unless it begins by centring 0-255 itself."""
    model = _load(path)
    graph, name = model.graph, model.graph.input[0].name
    shape = [dim.dim_value for dim in graph.input[0].type.tensor_type.shape.dim]
    if len(shape) != 4 or any(size not in (0, usual) for size, usual in zip(shape[1:], (3, 112, 112), strict=True)):
        raise ModelError(f"'{path}' takes {shape}, not the (N, 3, 112, 112) of an ArcFace-style embedder.")
    constants = _constants(graph)
    while passing := next((n for n in graph.node if n.op_type == "Identity" and n.input[0] == name), None):
        name = passing.output[0]
    offsets = [constants.get(node.input[1]) for node in graph.node if node.op_type == "Sub" and node.input[0] == name]
    steps: list[tuple[str, np.ndarray]] = [("Gather", np.array([2, 1, 0]))]
    if not any(offset is not None and numpy_helper.to_array(offset).min() > 1 for offset in offsets):
        steps += [("Div", np.array(127.5, np.float32)), ("Sub", np.array(1, np.float32))]
    _read_pixels(model, [112, 112], steps)
    _split_prelus(graph)
    return _finish(model, graph.output[0].name, 2)


def sface_in_integers(path: Path) -> onnx.ModelProto | None:
    graph = _load(path).graph
    return to_integers(graph, _constants(graph))


def reading_bgr(graph: bytes) -> onnx.ModelProto:
    """One of our own grey graphs, for a pack whose embedder needs colour."""
    model = onnx.load_model_from_string(graph)
    model.graph.input[0].type.tensor_type.shape.dim[3].dim_value = 3
    position, cast = next(
        (k, n) for k, n in enumerate(model.graph.node) if n.op_type == "Cast" and n.input[0] == "pixels"
    )
    grey, cast.output[0] = cast.output[0], "colour"
    model.graph.initializer.append(numpy_helper.from_array(_LUMA, "luma"))
    model.graph.node.insert(position + 1, helper.make_node("MatMul", ["colour", "luma"], [grey], "to_grey"))
    return model


def replace_all(field: Any, items: Sequence[Any]) -> None:
    """Assign to a repeated field, which `items` may point into."""
    copies = [type(item).FromString(item.SerializeToString()) for item in items]
    del field[:]
    field.extend(copies)


def _load(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path, "protobuf")
        weights = {tensor.name for tensor in model.graph.initializer}
        # Old exporters list the weights as inputs too, which keeps a runtime from folding them.
        replace_all(model.graph.input, [value for value in model.graph.input if value.name not in weights])
        model.ir_version = max(model.ir_version, 7)
        if next(opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx")) < _OLDEST_OPSET:
            model = onnx.version_converter.convert_version(model, _OLDEST_OPSET)
    except Exception as error:  # Protobuf's and ONNX's errors share no base class.
        raise ModelError(
            f"Cannot read '{path}' as an ONNX model ({error or 'it is empty'}). Check the file."
        ) from error
    if [value.type.tensor_type.elem_type for value in model.graph.input] != [TensorProto.FLOAT]:
        raise ModelError(f"'{path}' must have one float32 input. Use the model's float32 form.")
    _free_batch(model.graph)
    for old in ("pixels", "output"):
        _rename(model.graph, old, f"their_{old}")
    return model


def _constants(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    nodes = (node for node in graph.node if node.op_type == "Constant" and node.attribute[0].name == "value")
    return {tensor.name: tensor for tensor in graph.initializer} | {
        node.output[0]: node.attribute[0].t for node in nodes
    }


def _free_batch(graph: onnx.GraphProto) -> None:
    """A fixed batch is also written into reshapes. There, 0 means "as it comes"."""
    batch = next(iter(graph.input[0].type.tensor_type.shape.dim), onnx.TensorShapeProto.Dimension()).dim_value
    constants, batched = _constants(graph), {graph.input[0].name}
    for position, node in enumerate(graph.node):
        if node.op_type == "Shape" or not batched.intersection(node.input):
            continue
        batched.update(node.output)
        if batch and node.op_type == "Reshape" and node.input[1] in constants:
            first, *rest = numpy_helper.to_array(constants[node.input[1]]).tolist()
            if first == batch:
                node.input[1] = f"free_shape_{position}"
                graph.initializer.append(numpy_helper.from_array(np.array([0, *rest], np.int64), node.input[1]))
                replace_all(node.attribute, [])  # "allowzero" would make it a real zero.


def _split_prelus(graph: onnx.GraphProto) -> None:
    """PRelu(x) = a·x + (1 − a)·Relu(x), with each product as a convolution of one channel by one number.

    ONNX Runtime's PRelu branches on every value and breaks its blocked layout: that is half of SFace's time.
    """
    constants, nodes = _constants(graph), []
    for node in graph.node:
        tensor = constants.get(node.input[1]) if node.op_type == "PRelu" else None
        slopes = np.empty(0) if tensor is None else numpy_helper.to_array(tensor)
        if slopes.size == 1 or slopes.shape[-3:] != (slopes.size, 1, 1):
            nodes.append(node)
            continue
        x, y = node.input[0], node.output[0]
        nodes.append(helper.make_node("Relu", [x], [f"{y}_relu"]))
        for source, gains, target in ((f"{y}_relu", 1 - slopes, f"{y}_bent"), (x, slopes, f"{y}_straight")):
            graph.initializer.append(numpy_helper.from_array(gains.reshape(-1, 1, 1, 1), f"{target}_gains"))
            nodes.append(helper.make_node("Conv", [source, f"{target}_gains"], [target], group=gains.size))
        nodes.append(helper.make_node("Add", [f"{y}_straight", f"{y}_bent"], [y]))
    replace_all(graph.node, nodes)


def _read_pixels(model: onnx.ModelProto, sides: list[str] | list[int], steps: list[tuple[str, np.ndarray]]) -> None:
    """`steps` lead from BGR planes of 0-255 to what the model takes."""
    graph = model.graph
    names = [*(f"prepared_{k}" for k in range(len(steps))), graph.input[0].name]
    nodes = [
        helper.make_node("Cast", ["pixels"], ["prepared_floats"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["prepared_floats"], names[:1], perm=[0, 3, 1, 2]),
    ]
    for (op, operand), source, target in zip(steps, names, names[1:], strict=False):
        graph.initializer.append(numpy_helper.from_array(operand, f"{source}_operand"))
        options: dict[str, Any] = {"axis": 1} if op == "Gather" else {}
        nodes.append(helper.make_node(op, [source, f"{source}_operand"], [target], **options))
    for position, node in enumerate(nodes):
        graph.node.insert(position, node)
    replace_all(graph.input, [helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["n", *sides, 3])])


def _finish(model: onnx.ModelProto, output: str, rank: int) -> onnx.ModelProto:
    graph = model.graph
    _rename(graph, output, "output")
    replace_all(graph.output, [helper.make_tensor_value_info("output", TensorProto.FLOAT, ["n", *[None] * (rank - 1)])])
    del graph.value_info[:]  # They hold the old sizes.
    for position, node in enumerate(graph.node):
        node.name = f"{node.op_type}_{position}"  # The quantiser picks nodes by name.
    return model


def _rename(graph: onnx.GraphProto, old: str, new: str) -> None:
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [new if name == old else name for name in names]
    for value in (*graph.input, *graph.output, *graph.initializer):
        if value.name == old:
            value.name = new
