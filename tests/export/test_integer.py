import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from torch.nn import functional

from sdk.backends.onnx_runtime import OnnxRuntime
from sdk.foreign import graphs
from sdk.templates import unit


def write_chain(path, crops, seed):
    """A short SFace with random weights, whose batch norms have seen `crops`. Its channels differ widely in range."""
    rng = np.random.default_rng(seed)
    nodes, tensors = [], []

    def add(op, *arrays, **options):
        names = [f"{len(nodes)}/{k}" for k in range(len(arrays))]
        tensors.extend(numpy_helper.from_array(np.float32(a), n) for a, n in zip(arrays, names, strict=True))
        nodes.append(helper.make_node(op, [f"x{len(nodes)}", *names], [f"x{len(nodes) + 1}"], **options))

    def norm(x):
        scale = rng.choice([-1, 1], x.shape[1]) * np.exp(rng.normal(0, 1.5, x.shape[1]))
        shift, rows = scale * rng.normal(0, 0.5, len(scale)), x.transpose(0, 1).flatten(1)
        add("BatchNormalization", scale, shift, rows.mean(1), rows.var(1))
        return functional.batch_norm(x, rows.mean(1), rows.var(1), torch.tensor(scale), torch.tensor(shift))

    add("Sub", [127.5])
    add("Mul", [1 / 128])
    x = (torch.tensor(crops[..., ::-1].transpose(0, 3, 1, 2).astype(float)) - 127.5) / 128
    for outputs, side, stride, group in [(16, 3, 2, 1), (16, 3, 2, 16), (32, 1, 1, 1), (32, 3, 2, 32)]:
        weights = rng.normal(size=(outputs, x.shape[1] // group, side, side))
        weights /= x.std((0, 2, 3)).numpy().reshape((-1, 1, 1, 1) if group > 1 else (-1, 1, 1))
        add("Conv", weights, strides=[stride] * 2, pads=[side // 2] * 4, group=group)
        x = norm(functional.conv2d(x, torch.tensor(weights), None, stride, side // 2, groups=group))
        slopes = rng.uniform(-0.7, 1.4, outputs)
        add("PRelu", slopes.reshape(-1, 1, 1))
        x = functional.prelu(x, torch.tensor(slopes))
    x = norm(x)
    weights = (rng.normal(size=(64, *x.shape[1:])) / x.std((0, 2, 3), keepdim=True).numpy()).reshape(64, -1)
    add("Flatten")
    add("Gemm", weights, bias := rng.normal(size=64), transB=1)
    norm(functional.linear(x.flatten(1), torch.tensor(weights), torch.tensor(bias)))
    ends = [[helper.make_tensor_value_info(f"x{k}", 1, s)] for k, s in ((0, [1, 3, 112, 112]), (len(nodes), [1, 64]))]
    graph = helper.make_graph(nodes, "chain", *ends, tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)


@pytest.mark.parametrize("seed", range(3))
def test_the_integer_graph_follows_the_float_one(portrait, tmp_path, seed):
    corners = np.random.default_rng(seed).integers(200, size=(24, 2))
    crops = np.array([portrait[y : y + 112, x : x + 112] for y, x in corners])
    write_chain(path := tmp_path / "chain.onnx", crops, seed)
    models = graphs.arcface(path), graphs.sface_in_integers(path)
    expected, found = (unit(OnnxRuntime(model.SerializeToString())(crops)) for model in models)
    assert np.median((expected * found).sum(axis=1)) > 0.97


def test_another_architecture_is_left_alone(foreign):
    assert graphs.sface_in_integers(foreign["self_scaling"]) is None
