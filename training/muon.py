"""Muon (Jordan et al., 2024): momentum, with each matrix's update made nearly orthogonal.

PyTorch's own takes no convolution kernels and works in bf16, which is very slow on processors without it.
"""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch import Tensor

from sdk.parallel import Workers

_MOMENTUM = 0.9


class Muon(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor], weight_decay: float, workers: Workers) -> None:
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay})
        self._workers = workers

    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)

        @torch.no_grad()
        def update(weights: list[Tensor]) -> None:
            gradients = [weight.grad for weight in weights if weight.grad is not None]
            momenta = [self.state[weight]["momentum"] for weight in weights]
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            directions = orthogonalise(torch.stack(torch._foreach_lerp(gradients, momenta, _MOMENTUM)).flatten(2))
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(weights, directions.view(-1, *weights[0].shape).unbind(), alpha=group["lr"])

        # Matrices of one shape go together, which spares a GPU most of its launches.
        shapes = dict.fromkeys(weight.shape for weight in group["params"])
        self._workers.map(update, [[w for w in group["params"] if w.shape == shape] for shape in shapes])


def orthogonalise(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps on each of a stack. Our matrices are wide, so they run on the small Gram matrix."""
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    gram = matrices @ matrices.mT
    product = identity = torch.eye(gram.shape[1], device=gram.device)
    for _ in range(5):
        factor = torch.baddbmm(torch.add(3.4445 * identity, gram, alpha=-4.775), gram, gram, alpha=2.0315)
        product, gram = factor @ product, factor @ gram @ factor
    return product @ matrices
