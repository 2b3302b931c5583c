"""Image operations of which each image gets its own, with one call for each group of images."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from semisup.augment.geometry import affine, affine_matrices

Operation = Callable[[Tensor, Tensor], Tensor]
"""Takes images, and their levels in [0, 1] with the shape (N, 1, 1, 1)."""
MOVES = ("rotate", "shear_x", "shear_y", "translate_x", "translate_y")


def by_factor(operation: Operation, highest: float) -> Operation:
    """For an operation that takes a factor: levels run from 0.1 to `highest`."""
    return lambda images, level: operation(images, 0.1 + (highest - 0.1) * level)


@dataclass(frozen=True)
class Operations:
    """The given operations and the five `MOVES`, whose levels run from one extreme to the other."""

    given: dict[str, Operation]
    degrees: float = 30
    shear: float = 0.3
    shift: float = 0.3

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.given, *MOVES)

    def apply(self, images: Tensor, choices: Tensor, levels: Tensor) -> Tensor:
        """Apply `names[choices[i]]` at `levels[i]` to image i.

        Both are on the host, so that the device never has to report the size of a group.
        """
        choices, order = choices.sort(stable=True)
        sizes = choices.clamp(max=len(self.given)).bincount(minlength=len(self.given) + 1).tolist()
        groups = order.to(images.device, non_blocking=True).split(sizes)
        levels = levels[order].to(images.device, non_blocking=True)
        result = torch.empty_like(images)
        for operation, group, level in zip(self.given.values(), groups, levels.split(sizes), strict=False):
            if len(group):
                result.index_copy_(0, group, operation(images.index_select(0, group), level.view(-1, 1, 1, 1)))
        if moved := sizes[-1]:
            kinds = choices[-moved:].to(images.device, non_blocking=True) - len(self.given)
            result.index_copy_(0, groups[-1], self._move(images.index_select(0, groups[-1]), kinds, levels[-moved:]))
        return result

    def apply_random(self, images: Tensor) -> Tensor:
        """Apply a random operation at a random level to each image, with static shapes and no work on the host.

        Each operation owns an equal slice of a random permutation, which is padded to a multiple of their number.
        """
        count, device = len(images), images.device
        slice_size = -(-count // len(self.names))
        permutation = torch.rand(slice_size * len(self.names), device=device).argsort()
        levels = torch.rand(len(permutation), device=device)
        sizes = [slice_size] * len(self.given) + [slice_size * len(MOVES)]
        *groups, moved = images.index_select(0, permutation.clamp(max=count - 1)).split(sizes)
        *group_levels, move_levels = levels.split(sizes)
        results = [
            operation(group, level.view(-1, 1, 1, 1))
            for operation, group, level in zip(self.given.values(), groups, group_levels, strict=True)
        ]
        results.append(self._move(moved, torch.arange(len(moved), device=device) // slice_size, move_levels))
        return torch.cat(results).index_select(0, permutation.argsort()[:count])

    def _move(self, images: Tensor, kinds: Tensor, levels: Tensor) -> Tensor:
        amounts = levels.new_zeros(len(levels), len(MOVES)).scatter_(1, kinds[:, None], 2 * levels[:, None] - 1)
        shift = self.shift * torch.stack([amounts[:, 3] * images.shape[3], amounts[:, 4] * images.shape[2]], 1)
        matrices = affine_matrices(self.degrees * amounts[:, 0], shear=self.shear * amounts[:, 1:3], shift=shift)
        return affine(images, matrices)
