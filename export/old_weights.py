"""Float weights as PyTorch saved them before 1.6, MTCNN's among them. It now loads those only by running their code."""

from __future__ import annotations

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor


class _Layout(pickle.Unpickler):
    """Finds where each tensor lies, as (storage, offset, shape, strides), and can call nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        allowed: dict[str, Any] = {
            "collections.OrderedDict": lambda *items: OrderedDict(*items),
            "torch._utils._rebuild_tensor_v2": lambda *parts: parts[:4],
            "torch.FloatStorage": None,
        }
        if f"{module}.{name}" not in allowed:
            raise pickle.UnpicklingError(f"{module}.{name} is not a plain weight")
        return allowed[f"{module}.{name}"]

    def persistent_load(self, storage: Any) -> Any:
        return storage[2]


def read_old_weights(path: Path) -> dict[str, Tensor]:
    with open(path, "rb") as file:
        # Five pickles, of which three only name the format. Then each storage's length and numbers.
        *_, layout, keys = (_Layout(file).load() for _ in range(5))
        storages = {}
        for key in keys:
            length = int.from_bytes(file.read(8), "little")
            storages[key] = torch.frombuffer(bytearray(file.read(4 * length)), dtype=torch.float32)
    return {
        name: storages[key].as_strided(shape, strides, offset) for name, (key, offset, shape, strides) in layout.items()
    }
