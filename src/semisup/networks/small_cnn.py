"""A convolutional network built for many steps a second."""

from torch import nn

_WIDTHS = (32, 64, 128)


def small_cnn(shape: tuple[int, ...], dropout: float) -> tuple[nn.Module, int]:
    """Five convolutions for images of about 32 px, and two more each time the size doubles."""
    channels, side = shape[0], min(shape[1:])
    if side >= 16:  # a strided stem leaves a quarter of the positions for all that follows
        layers, side = _convolution(channels, _WIDTHS[0], kernel=4, stride=2), side // 2
    else:
        layers = _convolution(channels, _WIDTHS[0])
    width, widths = _WIDTHS[0], list(_WIDTHS[1:])
    while widths or side > 4:
        wider = widths.pop(0) if widths else min(width + 64, 256)
        if side >= 4:
            layers.append(nn.MaxPool2d(2))
            side //= 2
        layers += [*_convolution(width, wider), *_convolution(wider, wider)]
        width = wider
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(dropout)), width


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, kernel, stride, 1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    ]
