"""Wide residual networks (Zagoruyko and Komodakis, 2016), with stochastic depth (Huang et al., 2016)."""

import torch
from torch import Tensor, nn

_SLOPE = 0.1


class Block(nn.Module):
    """Two pre-activated convolutions, skipped for a share `skip` of the rows in training."""

    def __init__(self, inputs: int, outputs: int, stride: int, dropout: float, skip: float) -> None:
        super().__init__()
        self.skip = skip
        self.activate = _activation(inputs)
        self.residual = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            _activation(outputs),
            nn.Dropout(dropout),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
        )
        reshapes = inputs != outputs or stride != 1
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False) if reshapes else None

    def forward(self, x: Tensor) -> Tensor:
        activated = self.activate(x)
        residual = self.residual(activated)
        if self.training and self.skip:
            kept = torch.rand(len(x), 1, 1, 1, device=x.device) >= self.skip
            residual = residual * (kept.to(residual.dtype) / (1 - self.skip))
        return residual.add_(x if self.shortcut is None else self.shortcut(activated))


def wide_resnet(
    shape: tuple[int, ...], depth: int, widen: int, dropout: float, stochastic_depth: float
) -> tuple[nn.Module, int]:
    per_group = (depth - 4) // 6
    layers: list[nn.Module] = [nn.Conv2d(shape[0], 16, 3, padding=1, bias=False)]
    width = 16
    for index in range(3 * per_group):
        group, position = divmod(index, per_group)
        wider, stride = 16 * widen * 2**group, 2 if group and not position else 1
        layers.append(Block(width, wider, stride, dropout, stochastic_depth * (index + 1) / (3 * per_group)))
        width = wider
    body = nn.Sequential(*layers, _activation(width), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    for module in body.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight, _SLOPE, mode="fan_out")
    return body, width


def _activation(width: int) -> nn.Module:
    return nn.Sequential(nn.BatchNorm2d(width), nn.LeakyReLU(_SLOPE, inplace=True))
