"""Puts MTCNN, from the user's own pnet.pt, rnet.pt and onet.pt, in the place of a pack's detector."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from zipfile import is_zipfile

import torch
from torch import Tensor, nn

from export import graphs
from export.old_weights import read_old_weights
from sdk.backends.mtcnn import STAGES
from sdk.errors import ModelError
from sdk.foreign.graphs import reading_bgr
from sdk.pack import DetectorSpec, Pack, write_graph

_SPEC = DetectorSpec({}, smallest_face=16, largest_face=200, min_score=0.7, subject_score=0.95)
# For each network: its input side, each convolution's width, kernel and following pool, and its hidden features.
_LAYOUTS = {
    "pnet": (None, [(10, 3, 2), (16, 3, 0), (32, 3, 0)], 0),
    "rnet": (24, [(28, 3, 3), (48, 3, 3), (64, 2, 0)], 128),
    "onet": (48, [(32, 3, 3), (64, 3, 3), (64, 3, 2), (128, 2, 0)], 256),
}


class _Stage(nn.Module):
    """Its layers have the names that the common PyTorch port, facenet-pytorch, gives them."""

    def __init__(self, stage: str) -> None:
        super().__init__()
        _, self.layout, hidden = _LAYOUTS[stage]
        width, last = 3, len(self.layout) + 1
        for k, (outputs, kernel, _) in enumerate(self.layout, 1):
            self.add_module(f"conv{k}", nn.Conv2d(width, outputs, kernel))
            self.add_module(f"prelu{k}", nn.PReLU(width := outputs))
        self.dense = [f"dense{last}", f"prelu{last}"] if hidden else []
        for name, layer in zip(self.dense, (nn.Linear(9 * width, hidden or 1), nn.PReLU(hidden or 1)), strict=False):
            self.add_module(name, layer)
        sizes = (2, 4, 10) if stage == "onet" else (2, 4)
        self.outputs = [f"dense{last + 1}_{k}" if hidden else f"conv{last}_{k}" for k in range(1, len(sizes) + 1)]
        for name, size in zip(self.outputs, sizes, strict=True):
            self.add_module(name, nn.Linear(hidden, size) if hidden else nn.Conv2d(width, size, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        x = (pixels.float().permute(0, 3, 1, 2)[:, [2, 1, 0]] - 127.5) / 128
        for k, (*_, pool) in enumerate(self.layout, 1):
            x = self.get_submodule(f"prelu{k}")(self.get_submodule(f"conv{k}")(x))
            x = nn.functional.max_pool2d(x, pool, 2, ceil_mode=True) if pool else x
        if self.dense:
            x = x.permute(0, 3, 2, 1).flatten(1)  # Column by column, as the original's MATLAB had it.
        for name in self.dense:
            x = self.get_submodule(name)(x)
        classes, *offsets = (self.get_submodule(name)(x) for name in self.outputs)
        return torch.cat([classes.softmax(1)[:, 1:], *offsets], 1).movedim(1, -1)


def write_pack(folder: Path, weights: Path, base: Pack, name: str) -> None:
    """The embedder, its space and its thresholds stay those of `base`."""
    files = {stage: write_graph(folder, "detector", stage, _graph(stage, weights / f"{stage}.pt")) for stage in STAGES}
    manifest, embedder = base.manifest, base.copy_part("embedder", folder)
    if "dct" in embedder.files:
        raise ModelError("MTCNN reads colour, and a classic pack reads grey. Choose another --model.")
    for precision in embedder.files if manifest.channels == "grey" else ():
        graph = reading_bgr(base.read(manifest.embedder.files, precision)[1]).SerializeToString()
        embedder.files[precision] = write_graph(folder, "embedder", precision, graph)
    detector, licence = dataclasses.replace(_SPEC, files=files), f"{manifest.licence}; the detector is your MTCNN"
    dataclasses.replace(
        manifest, name=name, licence=licence, channels="bgr", detector=detector, embedder=embedder
    ).write(folder)


def _graph(stage: str, path: Path) -> bytes:
    network, side = _Stage(stage), _LAYOUTS[stage][0]
    try:
        weights = torch.load(path, "cpu", weights_only=True) if is_zipfile(path) else read_old_weights(path)
        network.load_state_dict(weights)
    except Exception as error:  # A refused pickle, a damaged archive and wrong layers each raise their own.
        reason = error.strerror if isinstance(error, OSError) else type(error).__name__
        raise ModelError(
            f"'{path}' does not hold MTCNN's {stage} as plain weights ({reason}). Check the folder."
        ) from error
    return graphs.trace(network.eval(), (2, side or 64, side or 80, 3), free_sides=side is None)
