"""`small-cnn` for colour photos. Its plan follows Jordan (2024), 94% on CIFAR-10 in 3.29 Seconds on a Single GPU."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_LEAST_SIDE, _LEAST_SIDE_TO_STRIDE = 24, 48
_WIDTHS = (32, 128, 192, 256)
_LEAST_VARIANCE = 5e-4


def are_photos(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[0] == 3 and min(shape[1:]) >= _LEAST_SIDE


def whitening_filters(images: Tensor) -> Tensor:
    """The principal components of small patches, each scaled to a variance of 1.

    Neighbouring pixels are nearly equal, so without this the first steps go to finding their differences.
    """
    size = 4 if min(images.shape[2:]) >= _LEAST_SIDE_TO_STRIDE else 2
    patches = F.unfold(images, size, stride=size).transpose(1, 2).flatten(0, 1)
    variances, axes = torch.linalg.eigh(patches.T @ patches / len(patches))
    return (axes / (variances + _LEAST_VARIANCE).sqrt()).T[-6 * size :].reshape(-1, 3, size, size)


def photo_cnn(shape: tuple[int, ...], dropout: float, whitening: Tensor) -> tuple[nn.Module, int]:
    """Blocks of convolution, pooling and convolution: three for about 32 px, and one more each time that doubles."""
    size, width = whitening.shape[-1], 2 * len(whitening)
    first = nn.Conv2d(3, width, size, size // 2, bias=False)
    first.weight = nn.Parameter(torch.cat([whitening, -whitening]), requires_grad=False)  # SiLU keeps one sign
    layers, side, blocks = [first, nn.SiLU()], min(shape[1:]) // (size // 2) - 1, 0
    while blocks < 3 or side > 7:
        wider = _WIDTHS[min(blocks, len(_WIDTHS) - 1)]
        layers += [nn.Conv2d(width, wider, 3, padding=1, bias=False), nn.MaxPool2d(2), nn.BatchNorm2d(wider), nn.SiLU()]
        layers += [nn.Conv2d(wider, wider, 3, padding=1, bias=False), nn.BatchNorm2d(wider), nn.SiLU()]
        width, side, blocks = wider, side // 2, blocks + 1
    return nn.Sequential(*layers, GlobalMax(), nn.Dropout(dropout)), width


class GlobalMax(nn.Module):
    """Each channel's largest value. ONNX has no adaptive max pooling."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.amax((2, 3))
