"""A trained network as a float ONNX graph: uint8 pixels in, a dynamic batch, batch norm folded."""

from __future__ import annotations

import copy
import logging
import warnings

import numpy as np
import onnx
import torch
from onnxscript import optimizer
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval, fuse_linear_bn_eval

from sdk.cells import ROW
from training.detector import Detector
from training.layers import BoundedConv
from training.resnet27 import ResNet27
from training.teachers import CROP_SIZE


def to_float(network: Detector | ResNet27) -> bytes:
    if isinstance(network, Detector):
        return _with_constant_reshapes(trace(_folded(network), (2, 96, 128, 1), free_sides=True))
    return trace(_folded(network), (2, *CROP_SIZE[::-1], 1), free_sides=False)


def trace(network: nn.Module, shape: tuple[int, ...], free_sides: bool) -> bytes:
    """The graph of a network of uint8 pixels, from one example's `shape`."""
    axes = dict.fromkeys(range(3 if free_sides else 1), torch.export.Dim.DYNAMIC)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # From within the exporter.
        program = torch.onnx.export(
            network,
            (torch.zeros(shape, dtype=torch.uint8),),
            input_names=["pixels"],
            output_names=["output"],
            dynamic_shapes=(axes,),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter notes each node's source file and line, which says more of the machine than of the model.
    graph = model.graph
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        item.ClearField("metadata_props")
    data: bytes = model.SerializeToString()
    return data


def _with_constant_reshapes(detector: bytes) -> bytes:
    """The exporter spends a quarter of the nodes on working out each grid's size. To ONNX, 0 means "as it comes"."""
    model = onnx.load_model_from_string(detector)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([0, -1, ROW], np.int64), "rows_shape"))
    grids = {node.output[0] for node in model.graph.node if node.op_type == "Transpose"}
    for node in model.graph.node:
        if node.op_type == "Reshape" and node.input[0] in grids:
            node.input[1] = "rows_shape"
            node.ClearField("attribute")  # "allowzero" would make it a real zero.
    optimizer.remove_unused_nodes(model)
    data: bytes = model.SerializeToString()
    return data


def _folded(network: Detector | ResNet27) -> nn.Module:
    network = copy.deepcopy(network).eval()
    for unit in [module for module in network.modules() if isinstance(module, BoundedConv)]:
        unit.conv = fuse_conv_bn_eval(unit.conv, unit.norm)
        unit.add_module("norm", nn.Identity())
    if isinstance(network, ResNet27) and isinstance(norm := network.feature_norm, nn.BatchNorm1d):
        # The library folds only a norm that has a scale and a shift.
        norm.weight, norm.bias = (
            nn.Parameter(torch.ones(norm.num_features)),
            nn.Parameter(torch.zeros(norm.num_features)),
        )
        network.linear = fuse_linear_bn_eval(network.linear, norm)
        network.add_module("feature_norm", nn.Identity())
    return network
