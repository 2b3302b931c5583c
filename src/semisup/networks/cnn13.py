"""The 13-layer network of Laine and Aila (2017), usual in consistency papers."""

from torch import nn


def cnn13(shape: tuple[int, ...], dropout: float) -> tuple[nn.Module, int]:
    layers: list[nn.Module] = []
    width = shape[0]
    for wider in (128, 256):
        layers += [*_convolution(width, wider), *_convolution(wider, wider), *_convolution(wider, wider)]
        layers += [nn.MaxPool2d(2, ceil_mode=True), nn.Dropout(dropout)]
        width = wider
    # The paper leaves this convolution unpadded, which very small images have no room for.
    layers += _convolution(256, 512, padding=int(min(shape[1:]) < 12))
    layers += [*_convolution(512, 256, 1, 0), *_convolution(256, 128, 1, 0)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten()), 128


def _convolution(inputs: int, outputs: int, kernel: int = 3, padding: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=padding, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.LeakyReLU(0.1, inplace=True)]
