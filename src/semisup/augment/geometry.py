"""Moving pixels: shifts, flips and warps."""

import torch
import torch.nn.functional as F
from torch import Tensor


def uniform(like: Tensor, low: float, high: float, *shape: int) -> Tensor:
    """Draws of the given shape for each row of `like`."""
    return torch.empty(len(like), *shape, device=like.device).uniform_(low, high)


def shift_and_flip(images: Tensor, down: Tensor, right: Tensor, flip: Tensor, reflect: bool = True) -> Tensor:
    """Move each image by whole pixels, then mirror those where `flip`. Borders are reflected or repeated."""
    count, channels, height, width = images.shape
    rows = _inside(torch.arange(height, device=images.device) - down[:, None], height, reflect)
    columns = _inside(torch.arange(width, device=images.device) - right[:, None], width, reflect)
    columns = torch.where(flip[:, None], columns.flip(1), columns)
    source = (rows[:, :, None] * width + columns[:, None, :]).view(count, 1, -1)
    return images.flatten(2).gather(2, source.expand(-1, channels, -1)).view(images.shape)


def random_crop(images: Tensor, share: float, flip: bool = False, reflect: bool = True) -> Tensor:
    """Pad by `share` of each side and cut out a window of the old size; mirror half if `flip`."""
    down, right = (
        torch.randint(-round(share * side), round(share * side) + 1, (len(images),), device=images.device)
        for side in images.shape[2:]
    )
    return shift_and_flip(images, down, right, uniform(images, 0, 1) < 0.5 * flip, reflect)


def affine(
    images: Tensor,
    matrices: Tensor,
    *,
    fill: float = 0.5,
    mode: str = "nearest",
    displacement: Tensor | None = None,
) -> Tensor:
    """Sample each image at `matrix @ (x, y, 1)`, in pixels from its centre.

    3×3 matrices are projective. `fill` colours what is uncovered. `displacement` (N, 2, H, W) adds to the positions.
    """
    count, _, height, width = images.shape
    y, x = torch.meshgrid(
        *(torch.arange(side, device=images.device) - (side - 1) / 2 for side in (height, width)),
        indexing="ij",
    )
    positions = torch.stack([x, y, torch.ones_like(x)]).flatten(1)
    grid = (matrices.reshape(-1, 3) @ positions).view(count, -1, height, width)
    if matrices.shape[1] == 3:
        grid = grid[:, :2] / grid[:, 2:]
    if displacement is not None:
        grid += displacement
    grid[:, 0] *= 2 / width
    grid[:, 1] *= 2 / height
    grid = grid.permute(0, 2, 3, 1)
    return F.grid_sample(images - fill, grid, mode, "zeros", align_corners=False).add_(fill)


def affine_matrices(
    degrees: Tensor, shear: Tensor | None = None, shift: Tensor | None = None, zoom: Tensor | None = None
) -> Tensor:
    """(N, 2, 3) matrices for `affine`. The turn is anticlockwise; the others are (N, 2), for x and y."""
    cos, sin = degrees.deg2rad().cos(), degrees.deg2rad().sin()
    linear = torch.stack([cos, -sin, sin, cos], 1).view(-1, 2, 2)
    if shear is not None:
        linear = linear + shear[:, :, None] * linear.flip(1)
    if zoom is not None:
        linear = linear / zoom[:, None, :]
    return torch.cat([linear, (linear.new_zeros(len(linear), 2) if shift is None else shift)[:, :, None]], 2)


def quarter_turns(images: Tensor) -> tuple[Tensor, Tensor]:
    """Image i turned i % 4 times by 90°, and those counts. Of an oblong image, only the middle square is kept."""
    height, width = images.shape[2:]
    side = min(height, width)
    middle = ..., slice((height - side) // 2, (height + side) // 2), slice((width - side) // 2, (width + side) // 2)
    turned = torch.full_like(images, 0.5)
    for turns in range(4):
        turned[turns::4][middle] = images[turns::4][middle].rot90(turns, (2, 3))
    return turned, torch.arange(len(images), device=images.device) % 4


def _inside(positions: Tensor, size: int, reflect: bool) -> Tensor:
    if reflect:
        positions = size - 1 - (size - 1 - positions.abs()).abs()
    return positions.clamp(0, size - 1)
