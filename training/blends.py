"""New identities, each put together from two real faces and then shown to the teacher.

The student soon learns the few real people by heart. Blends show it how the teacher behaves between them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sdk.parallel import Workers, batched
from training import crops
from training.batches import Dice, enlarge, places, remap
from training.teachers import TEACHER_SIZE, EdgeFace
from training.turns import facing_right

_POOL = 2000  # Faces held at once. Partners come from within a pool.
_PARTNERS = 12  # A partner is one of this many faces that are nearest in pose and colours.
_COLOUR_WEIGHT = 0.012  # Pixels of a landmark's offset that count as much as one level in a thumbnail.
_SIDE, _CELL = TEACHER_SIZE[0], 8
_SKIN = np.s_[..., 44:100, 32:80]


def write_blends(folders: Sequence[Path], out: Path, teacher: EdgeFace, count: int, seed: int = 0) -> None:
    """Write `count` blends of the faces in labelled `folders`. A folder that is named twice is drawn twice as often."""
    crops.check_vacant(out)
    faces = [item for folder in folders for item in crops.sure_faces(folder)]
    rng, dice, workers = np.random.default_rng(seed), Dice(torch.device("cpu"), seed), Workers()

    def blends() -> Iterator[np.ndarray]:
        pools = np.array_split(rng.permutation(len(faces)), -(-len(faces) // _POOL))
        for members, numbers in zip(pools, np.array_split(np.arange(count), len(pools)), strict=True):
            held = workers.map(lambda k: facing_right(crops.align(*faces[k])), members[: 2 * len(numbers)].tolist())
            if held:
                pixels, landmarks = map(np.stack, zip(*held, strict=True))
                pool, everyone = Pool(pixels, landmarks, dice.device), torch.arange(len(held))
                for chosen in (torch.arange(len(numbers)) % len(held)).split(32):
                    yield from pool.blend(chosen, everyone, dice).permute(0, 2, 3, 1).round().byte().numpy()

    def teach(batch: list[np.ndarray]) -> list[np.ndarray]:
        colour = np.ascontiguousarray(batch)
        return [crops.to_grey(colour), teacher(colour)[0].astype(np.float16)]

    crops.store(out, workers.stream(teach, batched(blends(), 4)), count)


class Pool:
    """The teacher's crops of real faces, on a device."""

    def __init__(self, pixels: np.ndarray, landmarks: np.ndarray, device: torch.device) -> None:
        self._pixels, self._landmarks = torch.from_numpy(pixels).to(device), torch.from_numpy(landmarks).to(device)
        parts = torch.arange(len(pixels), device=device).split(256)
        thumbnails = torch.cat([functional.avg_pool2d(self.colour(part), _CELL).flatten(1) for part in parts])
        looks = torch.cat([self._landmarks.flatten(1), _COLOUR_WEIGHT * thumbnails], dim=1)
        self._looks = looks - looks.mean(0)

    def colour(self, chosen: Tensor) -> Tensor:
        return self._pixels[chosen].permute(0, 3, 1, 2).contiguous().float()

    def blend(self, chosen: Tensor, candidates: Tensor, dice: Dice) -> Tensor:
        """Each chosen face, reshaped, with parts of a candidate moved onto its landmarks and given its skin tone."""
        count, partners = len(chosen), self._partners(chosen, candidates, dice)
        grid, landmarks = places(_SIDE, _SIDE, dice.device), self._landmarks[chosen]
        pull = ((functional.avg_pool2d(grid, _CELL) - landmarks[..., None, None]).square().sum(2) + 60) ** -2
        shift = torch.einsum("nkyx,nkc->ncyx", pull / pull.sum(1, keepdim=True), self._landmarks[partners] - landmarks)
        reshaping = torch.cat([_knots(dice, count, mirror_sign=-1), _knots(dice, count, mirror_sign=1)], dim=1)
        reshaped = grid + enlarge(dice.uniform(0.2, 1.3, count, 1, 1, 1) * reshaping, _SIDE)
        a, b = remap(self.colour(chosen), reshaped), remap(self.colour(partners), reshaped + enlarge(shift, _SIDE))
        (spread_a, mean_a), (spread_b, mean_b) = (torch.std_mean(x[_SKIN], (2, 3), keepdim=True) for x in (a, b))
        gain = ((spread_a + 2) / (spread_b + 2)).sqrt()
        # From an even dissolve to whole features swapped, and from half of each face to nearly all of the first.
        field = enlarge(_knots(dice, count, mirror_sign=1), _SIDE)
        field = field - (field[_SKIN].mean((2, 3), keepdim=True) + dice.uniform(-1, 1, count, 1, 1, 1).relu())
        share = (dice.uniform(1, 8, count, 1, 1, 1) * field).sigmoid()
        return a.lerp(torch.addcmul(mean_a - gain * mean_b, b, gain), share).clamp_(0, 255)

    def _partners(self, chosen: Tensor, candidates: Tensor, dice: Dice) -> Tensor:
        """Near in pose and colours, since unlike faces would make ghosts, and average people."""
        theirs = self._looks[candidates]
        distances = theirs.square().sum(1) - 2 * self._looks[chosen] @ theirs.T
        distances.masked_fill_(chosen[:, None] == candidates, torch.inf)
        nearest = distances.topk(max(min(_PARTNERS, len(candidates) - 1), 1), largest=False).indices
        return candidates[nearest.gather(1, dice.below(nearest.shape[1], len(chosen))[:, None])[:, 0]]


def _knots(dice: Dice, count: int, mirror_sign: int) -> Tensor:
    """Coarse noise that, like a face, is the same on the left as on the right."""
    knots = dice.normal(0.7, count, 1, 6, 5)
    return knots + mirror_sign * knots.flip(3)
