"""The other side of each benchmark: plain PyTorch, or the nearest library. Each function returns the `Work` to time."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch.nn import functional

from experiments.benchmarks import inputs
from experiments.benchmarks.inputs import Shape
from experiments.benchmarks.race import Work
from experiments.benchmarks.torch_networks import OwnNetwork, WhitenedNet, WideResNet
from experiments.benchmarks.torch_step import TorchStep, Variant

_VALUES_AT_ONCE = 2**17  # Of the batches tried for inference, those that stay in the cache were fastest.


def step(saved: dict[str, Any], shape: Shape, classes: int, device: str, variant: Variant, own: bool = False) -> Work:
    """`saved` is `Config.to_json()`, so that this process need not load JAX, which would count towards its memory."""
    network = WhitenedNet if saved["network"] == "whitened" else WideResNet
    model = OwnNetwork() if own else network(SimpleNamespace(**saved), shape[2], classes)
    take_step = TorchStep(saved, model, *inputs.images(2000, shape, classes), variant, device)
    return lambda count: float([take_step() for _ in range(count)][-1])


def evaluation(saved: dict[str, Any], shape: Shape, count: int) -> Work:
    model, images = _for_inference(saved, shape), torch.tensor(inputs.images(count, shape)[0])
    return lambda times: [_predict(model, images.split(_batch_size(shape))) for _ in range(times)]


def prediction(saved: dict[str, Any], shape: Shape, count: int, size: tuple[int, int], suffix: str) -> Work:
    model, folder = _for_inference(saved, shape), inputs.image_folder(count, size, suffix)
    return lambda times: [_predict(model, _loader(folder, shape)) for _ in range(times)]


def loading(shape: Shape, count: int, size: tuple[int, int], suffix: str) -> Work:
    folder = inputs.image_folder(count, size, suffix)
    return lambda times: [torch.cat(list(_loader(folder, shape))) for _ in range(times)]


def features(name: str, count: int, batch_size: int) -> Work:
    import transformers

    model, images = transformers.Dinov2Model.from_pretrained(name), torch.tensor(inputs.images(count, (224, 224, 3))[0])
    return lambda times: [_predict(lambda x: model(x).pooler_output, images.split(batch_size)) for _ in range(times)]


def mixing(batch: int, shape: Shape) -> Work:
    pixels, labels = map(torch.tensor, inputs.images(batch, shape))
    images = pixels.float()

    def mix(times: int) -> None:
        for _ in range(times):
            weight, partners, targets = (
                np.random.beta(1, 1),
                torch.randperm(batch),
                functional.one_hot(labels, 10).float(),
            )
            torch.lerp(images[partners], images, weight), torch.lerp(targets[partners], targets, weight)

    return mix


def table_fit(estimator: str, rows: int, width: int, layers: int, batch: int, epochs: int) -> Work:
    from sklearn import neural_network

    warnings.simplefilter("ignore")  # That it has not converged.
    features, values = inputs.table(rows)
    kind = getattr(neural_network, estimator)
    model = kind(hidden_layer_sizes=(width,) * layers, batch_size=batch, max_iter=epochs, n_iter_no_change=epochs)
    return lambda _: model.fit(features, values if estimator == "MLPRegressor" else values > 0)


def _for_inference(saved: dict[str, Any], shape: Shape) -> torch.nn.Module:
    return WideResNet(SimpleNamespace(**saved), shape[2], 10).eval().to(memory_format=torch.channels_last)


def _batch_size(shape: Shape) -> int:
    return max(_VALUES_AT_ONCE // int(np.prod(shape)), 1)


def _predict(model: Any, batches: Iterable[torch.Tensor]) -> torch.Tensor:
    with torch.inference_mode():
        return torch.cat([model(batch.permute(0, 3, 1, 2) / 127.5 - 1).softmax(1) for batch in batches])


class _Files(torch.utils.data.Dataset):
    """As torchvision's ImageFolder reads, with a resize and a centre crop."""

    def __init__(self, folder: Path, shape: Shape) -> None:
        self.paths, self.size = sorted(folder.glob("*/*")), (shape[1], shape[0])

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> np.ndarray:
        with Image.open(self.paths[index]) as image:
            return np.array(ImageOps.fit(image.convert("RGB"), self.size))


def _loader(folder: Path, shape: Shape) -> Iterable[torch.Tensor]:
    options = {"num_workers": torch.get_num_threads(), "multiprocessing_context": "fork"}
    return torch.utils.data.DataLoader(_Files(folder, shape), _batch_size(shape), **options)
