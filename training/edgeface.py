"""EdgeFace-XS's forward pass in PyTorch, on the weights in its ONNX file, so that it can teach on a GPU.

The network is an EdgeNeXt (Maaz et al., 2022). Maps are (N, H, W, C) throughout.
"""

from __future__ import annotations

import math
from pathlib import Path

import torch
from onnx import numpy_helper
from torch import Tensor
from torch.nn import functional

from sdk.errors import ModelError
from sdk.foreign import graphs

_DEPTHS = (3, 3, 9, 3)
_HEADS, _FREQUENCIES = 4, 16


class TorchEdgeFace:
    def __init__(self, path: Path, device: torch.device) -> None:
        graph = graphs.arcface(path).graph
        weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        if "stages.3.blocks.2.xca.temperature" not in weights:
            raise ModelError(f"'{path}' is not EdgeFace-XS as PyTorch exports it.")
        # The export leaves a linear layer's matrix without a name, and names the bias that is added next.
        matrices = {node.output[0]: node.input[1] for node in graph.node if node.op_type == "MatMul"}
        for node in graph.node:
            if node.op_type == "Add" and node.input[0].endswith(".bias"):
                weights[node.input[0].replace(".bias", ".weight")] = weights.pop(matrices[node.input[1]]).T.copy()
        self._weights = {name: torch.tensor(array, device=device) for name, array in weights.items()}
        self._positions = self._conv(_position_code(14).to(device), "stages.1.blocks.2.pos_embd.token_projection")

    def __call__(self, crops: Tensor) -> Tensor:
        """BGR crops (N, 3, 112, 112), from 0 to 255, to embeddings of any length."""
        x = self._norm(self._conv(crops.flip(1).permute(0, 2, 3, 1) / 127.5 - 1, "stem.0"), "stem.1")
        for stage, depth in enumerate(_DEPTHS):
            if stage:
                x = self._conv(self._norm(x, f"stages.{stage}.downsample.0"), f"stages.{stage}.downsample.1")
            for block in range(depth):
                name = f"stages.{stage}.blocks.{block}"
                if stage and block == depth - 1:
                    y = self._split_convs(x, name, stage + 1) + (self._positions if stage == 1 else 0)
                    y = y + self._weights[f"{name}.gamma_xca"] * self._attend(self._norm(y, f"{name}.norm_xca"), name)
                else:
                    y = self._conv(x, f"{name}.conv_dw")
                y = functional.gelu(self._linear(self._norm(y, f"{name}.norm"), f"{name}.mlp.fc1"))
                x = x + self._weights[f"{name}.gamma"] * self._linear(y, f"{name}.mlp.fc2")
        return self._linear(self._norm(x.mean((1, 2)), "head.norm"), "head.fc")

    def _split_convs(self, x: Tensor, name: str, count: int) -> Tensor:
        """Each group of channels but the last is convolved, together with the result for the group before."""
        *groups, last = x.chunk(count, dim=3)
        results: list[Tensor] = []
        for k, group in enumerate(groups):
            results.append(self._conv(group + results[-1] if k else group, f"{name}.convs.{k}"))
        return torch.cat([*results, last], dim=3)

    def _attend(self, x: Tensor, name: str) -> Tensor:
        """Attention between channels, where a transformer has it between places."""
        query, key, value = self._linear(x, f"{name}.xca.qkv").flatten(1, 2).unflatten(2, (3, _HEADS, -1)).unbind(2)
        scores = torch.einsum("nphc,nphd->nhcd", functional.normalize(query), functional.normalize(key))
        attention = (scores * self._weights[f"{name}.xca.temperature"]).softmax(3)
        return self._linear(torch.einsum("nhcd,nphd->nphc", attention, value).reshape(x.shape), f"{name}.xca.proj")

    def _layer(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _linear(self, x: Tensor, name: str) -> Tensor:
        return functional.linear(x, *self._layer(name))

    def _norm(self, x: Tensor, name: str) -> Tensor:
        return functional.layer_norm(x.float(), x.shape[-1:], *self._layer(name), eps=1e-6)

    def _conv(self, x: Tensor, name: str) -> Tensor:
        """Either on each channel alone, keeping the size, or on patches that do not overlap."""
        kernel, bias = self._layer(name)
        side, x = kernel.shape[2], x.contiguous().permute(0, 3, 1, 2)
        if kernel.shape[1] == 1:
            return functional.conv2d(x, kernel, bias, padding=side // 2, groups=len(kernel)).permute(0, 2, 3, 1)
        return functional.conv2d(x, kernel, bias, stride=side).permute(0, 2, 3, 1)


def _position_code(side: int) -> Tensor:
    """Sines and cosines of each place's row, then of its column."""
    angles = torch.outer(
        torch.arange(1, side + 1) * (2 * math.pi / side), 1e-4 ** (torch.arange(_FREQUENCIES) / _FREQUENCIES)
    )
    waves = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)
    return torch.cat(torch.broadcast_tensors(waves[:, None], waves[None]), dim=2)[None]
