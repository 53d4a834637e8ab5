"""The benchmark's networks in plain PyTorch. The convolutions have no bias to differentiate."""

import itertools
from typing import Any

from torch import Tensor, nn
from torch.nn import functional


class Activate(nn.BatchNorm2d):
    """Batch norm and leaky ReLU. Only a pass with `track` set moves the running statistics."""

    def forward(self, x: Tensor, track: bool) -> Tensor:
        mean, variance = (self.running_mean, self.running_var) if track or not self.training else (None, None)
        normalised = functional.batch_norm(x, mean, variance, self.weight, self.bias, self.training, 0.001, 1e-3)
        return functional.leaky_relu(normalised, 0.1, inplace=True)


class Block(nn.Module):
    def __init__(self, width_in: int, width: int, stride: int, activate_shortcut: bool) -> None:
        super().__init__()
        self.activate_shortcut = activate_shortcut
        self.first_norm, self.second_norm = Activate(width_in), Activate(width)
        self.first = nn.Conv2d(width_in, width, 3, stride, 1, bias=False)
        self.second = nn.Conv2d(width, width, 3, 1, 1, bias=False)
        self.shortcut = nn.Conv2d(width_in, width, 1, stride, bias=False) if width_in != width else nn.Identity()

    def forward(self, x: Tensor, track: bool) -> Tensor:
        activated = self.first_norm(x, track)
        residual = self.second(self.second_norm(self.first(activated), track))
        return self.shortcut(activated if self.activate_shortcut else x) + residual


class WideResNet(nn.Module):
    def __init__(self, config: Any, channels: int, num_classes: int) -> None:
        super().__init__()
        self.stem, self.blocks, width_in = nn.Conv2d(channels, 16, 3, 1, 1, bias=False), nn.ModuleList(), 16
        for stage in range(config.stages):
            for block in range(config.blocks):
                width = config.filters * 2**stage
                self.blocks.append(Block(width_in, width, 2 if stage and not block else 1, stage == block == 0))
                width_in = width
        self.norm, self.head = Activate(width_in), nn.Linear(width_in, num_classes)

    def forward(self, x: Tensor, track: bool = False) -> Tensor:
        x = self.stem(x)
        for block in self.blocks:
            x = block(x, track)
        return self.head(self.norm(x, track).mean((2, 3))).float()


class WhitenedNet(nn.Module):
    """For 32x32 images. The fixed stem's filters are random, which costs the same."""

    def __init__(self, config: Any, channels: int, num_classes: int) -> None:
        super().__init__()
        widths = [32, *(config.filters * 2**stage for stage in range(config.stages) for _ in range(config.blocks))]
        self.stem, self.blocks = nn.Conv2d(channels, 32, 3, 2, 1, bias=False).requires_grad_(False), config.blocks
        self.layers = nn.ModuleList(nn.Conv2d(*pair, 3, 1, 1, bias=False) for pair in itertools.pairwise(widths))
        self.norms = nn.ModuleList(Activate(width, affine=number > 0) for number, width in enumerate(widths))
        self.head = nn.Linear(widths[-1], num_classes)

    def forward(self, x: Tensor, track: bool = False) -> Tensor:
        x = self.norms[0](self.stem(x), track)
        for number, layer in enumerate(self.layers):
            x = self.norms[number + 1](layer(x) if number % self.blocks else functional.max_pool2d(layer(x), 2), track)
        return self.head(x.mean((2, 3))).float()


class OwnNetwork(nn.Sequential):
    def __init__(self) -> None:
        layers = []
        for width_in, width in itertools.pairwise((3, 32, 32, 64, 64, 128, 128)):
            layers += [nn.Conv2d(width_in, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
            layers += [nn.MaxPool2d(2)] * (width_in == width)
        super().__init__(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10))

    def forward(self, x: Tensor, track: bool = False) -> Tensor:
        return super().forward(x)
