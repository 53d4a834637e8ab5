"""The MixMatch step in plain PyTorch: the baseline that the benchmark compares against.

It is given every advantage that the JAX step has: the data lives on the device, augmentation is one batched
gather, the optimizer and the EMA are fused, and the convolutions have no bias to differentiate.
"""

from collections.abc import Callable
from typing import Literal, get_args

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mixmatch_jax.config import Config
from mixmatch_jax.methods import MixMatch

Variant = Literal["eager", "channels_last", "compiled", "compiled_graphed"]
VARIANTS: tuple[Variant, ...] = get_args(Variant)


class Activate(nn.BatchNorm2d):
    """Batch norm and leaky ReLU. Only a pass with `track` set moves the running statistics."""

    def forward(self, x: Tensor, track: bool) -> Tensor:
        mean, variance = (self.running_mean, self.running_var) if track else (None, None)
        normalised = functional.batch_norm(x, mean, variance, self.weight, self.bias, True, 0.001, 1e-3)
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
    def __init__(self, config: Config, channels: int, num_classes: int) -> None:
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


class TorchMixMatch:
    """Calling it takes one step and returns the loss. On a GPU it computes in bfloat16."""

    def __init__(self, config: Config, images: np.ndarray, labels: np.ndarray, variant: Variant, device: str) -> None:
        assert isinstance(config.method, MixMatch)
        self.config, self.method, self.device = config, config.method, device
        self.images, self.labels = torch.tensor(images, device=device), torch.tensor(labels, device=device).long()
        self.num_classes = int(labels.max()) + 1
        self.layout = torch.contiguous_format if variant == "eager" else torch.channels_last
        self.model = WideResNet(config, images.shape[-1], self.num_classes).to(device, memory_format=self.layout)
        self.forward = torch.compile(self.model) if variant.startswith("compiled") else self.model
        self.params = list(self.model.parameters())
        self.kernels = [param for param in self.params if param.ndim > 1]
        self.averages = [param.detach().clone() for param in self.params]
        graphed = variant == "compiled_graphed"
        self.optimizer = torch.optim.Adam(self.params, config.learning_rate, fused=True, capturable=graphed)
        self.seen = torch.zeros((), device=device)
        self.beta = torch.distributions.Beta(*torch.full((2,), self.method.alpha, device=device), validate_args=False)
        torch.backends.cudnn.benchmark = True
        self._step = _as_cuda_graph(self._take_step) if graphed else self._take_step

    def __call__(self) -> Tensor:
        return self._step()

    def _take_step(self) -> Tensor:
        size, views, config = self.config.batch_size, self.method.views, self.config
        labeled = torch.randint(config.labels or len(self.labels), (size,), device=self.device)
        unlabeled = torch.randint(len(self.labels), (size,), device=self.device)
        inputs = self._augment(self.images[torch.cat([labeled, *[unlabeled] * views])])

        with torch.autocast(self.device, torch.bfloat16, enabled=self.device == "cuda", cache_enabled=False):
            with torch.no_grad():
                guess = sum(self._run(view).softmax(1) for view in inputs[size:].split(size))
                guess = functional.normalize(guess ** (1 / self.method.temperature), p=1)
            one_hot = torch.eye(self.num_classes, device=self.device)[self.labels[labeled]]
            targets = torch.cat([one_hot, *[guess] * views])
            weights = self.beta.sample((len(inputs), 1))
            weights = torch.maximum(weights, 1 - weights)
            partners = torch.rand(len(inputs), device=self.device).argsort()
            inputs = torch.lerp(inputs[partners], inputs, weights[..., None, None])
            targets = torch.lerp(targets[partners], targets, weights)
            passes = _interleave(inputs.split(size))
            logits = _interleave([self._run(rows, track=number == 0) for number, rows in enumerate(passes)])

        weight = self.method.unlabeled_weight * (self.seen / max(self.method.ramp_examples, 1)).clamp(max=1)
        unlabeled_loss = functional.mse_loss(torch.cat(logits[1:]).softmax(1), targets[size:])
        loss = functional.cross_entropy(logits[0], targets[:size]) + weight * unlabeled_loss
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        with torch.no_grad():
            torch._foreach_mul_(self.kernels, 1 - config.weight_decay * config.learning_rate)
            torch._foreach_lerp_(self.averages, self.params, 1 - config.ema_decay)
            self.seen += size
        return loss.detach()

    def _run(self, inputs: Tensor, track: bool = False) -> Tensor:
        return self.forward(inputs.contiguous(memory_format=self.layout), track)

    def _augment(self, images: Tensor) -> Tensor:
        count, shift = len(images), self.config.shift

        def sources(size: int) -> Tensor:
            moved = torch.arange(size, device=self.device) + torch.randint(
                -shift, shift + 1, (count, 1), device=self.device
            )
            return size - 1 - (size - 1 - moved.abs()).abs()

        rows, columns = sources(images.shape[1]), sources(images.shape[2])
        flips = torch.rand(count, 1, device=self.device) < 0.5 * self.config.flip
        columns = torch.where(flips, columns.flip(1), columns)
        moved = images[torch.arange(count, device=self.device)[:, None, None], rows[:, :, None], columns[:, None]]
        return moved.permute(0, 3, 1, 2) / 127.5 - 1


def _interleave(batches: list[Tensor]) -> list[Tensor]:
    count, rows = len(batches), len(batches[0])
    sizes = [rows // count + (chunk >= count - rows % count) for chunk in range(count)]
    chunks = [list(batch.split(sizes)) for batch in batches]
    for i in range(1, count):
        chunks[0][i], chunks[i][i] = chunks[i][i], chunks[0][i]
    return [torch.cat(parts) for parts in chunks]


def _as_cuda_graph(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Records a whole step, optimizer included, so that replaying it costs one launch."""
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step()

    def replay() -> Tensor:
        graph.replay()
        return loss

    return replay
