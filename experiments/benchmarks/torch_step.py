"""The train step in plain PyTorch.

It is given every advantage that the JAX step has: the data lives on the device, augmentation is one batched
gather, and the optimizer and the EMA are fused. The strong augmentation uses Pillow, within the step.
"""

import copy
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from experiments.benchmarks.pillow_augment import rand_augment
from experiments.benchmarks.torch_methods import LOSSES

Variant = Literal["eager", "channels_last", "compiled", "compiled_graphed"]


class TorchStep:
    """Calling it takes one step and returns the loss. On a GPU it computes in bfloat16."""

    def __init__(
        self,
        saved: dict[str, Any],
        model: nn.Module,
        images: np.ndarray,
        labels: np.ndarray,
        variant: Variant,
        device: str,
    ) -> None:
        self.config, self.method = SimpleNamespace(**saved), SimpleNamespace(**saved["method_settings"])
        (self.loss, self.views), self.device = LOSSES[saved["method"]], device
        self.images, self.labels = torch.tensor(images, device=device), torch.tensor(labels, device=device).long()
        self.one_hot = torch.eye(int(labels.max()) + 1, device=device)
        self.layout = torch.contiguous_format if variant == "eager" else torch.channels_last
        model = model.to(device, memory_format=self.layout)
        self.averaged_model = copy.deepcopy(model)
        self.forward = torch.compile(model) if variant.startswith("compiled") else model
        self.params, self.averages = list(model.parameters()), list(self.averaged_model.parameters())
        self.kernels = [param for param in self.params if param.ndim > 1]
        graphed = variant == "compiled_graphed"
        self.optimizer = torch.optim.Adam(self.params, self.config.learning_rate, fused=True, capturable=graphed)
        self.unlabeled_rows = self.config.batch_size * getattr(self.method, "unlabeled_ratio", 1)
        self.state: dict[str, Tensor] = {}
        self.seen = torch.zeros((), device=device)
        alphas = torch.full((2,), saved["method_settings"].get("alpha", 1.0), device=device)
        self.beta = torch.distributions.Beta(*alphas, validate_args=False)
        torch.backends.cudnn.benchmark = True
        self._step = _as_cuda_graph(self._take_step) if graphed else self._take_step

    def __call__(self) -> Tensor:
        return self._step()

    def live(self, inputs: Tensor, track: bool = False) -> Tensor:
        return self.forward(inputs.contiguous(memory_format=self.layout), track)

    @torch.no_grad()
    def guess(self, inputs: Tensor, averaged: bool = False) -> Tensor:
        model = self.averaged_model if averaged else self.forward
        return model(inputs.contiguous(memory_format=self.layout), False).softmax(1)

    def mix(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        weights = self.beta.sample((len(inputs), 1))
        weights = torch.maximum(weights, 1 - weights)
        partners = torch.rand(len(inputs), device=self.device).argsort()
        mixed = torch.lerp(inputs[partners], inputs, weights[..., None, None])
        return mixed, torch.lerp(targets[partners], targets, weights)

    def distort(self, inputs: Tensor) -> Tensor:
        """With Pillow on the host, as PyTorch implementations do it."""
        pixels = ((inputs + 1) * 127.5).round().byte().permute(0, 2, 3, 1).cpu().numpy()
        distorted = np.stack([rand_augment(image, self.config.operations, self.config.cutout) for image in pixels])
        return torch.tensor(distorted, device=self.device).permute(0, 3, 1, 2) / 127.5 - 1

    def weight(self) -> Tensor:
        config, method = self.config, self.method
        ramp = getattr(method, "ramp_examples", None) or method.ramp_fraction * config.steps * config.batch_size
        return method.unlabeled_weight * (self.seen / ramp).clamp(max=1)

    def _take_step(self) -> Tensor:
        size, config = self.config.batch_size, self.config
        labeled = torch.randint(config.labels or len(self.labels), (size,), device=self.device)
        unlabeled = torch.randint(len(self.labels), (self.unlabeled_rows,), device=self.device)
        moved = self._augment(self.images[torch.cat([labeled, *[unlabeled] * self.views])])
        inputs, *views = moved.split([size, *[len(unlabeled)] * self.views])
        with torch.autocast(self.device, torch.bfloat16, enabled=self.device == "cuda", cache_enabled=False):
            loss = self.loss(self, inputs, self.one_hot[self.labels[labeled]], views)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        with torch.no_grad():
            torch._foreach_mul_(self.kernels, 1 - config.weight_decay * config.learning_rate)
            torch._foreach_lerp_(self.averages, self.params, 1 - config.ema_decay)
            self.seen += size
        return loss.detach()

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
