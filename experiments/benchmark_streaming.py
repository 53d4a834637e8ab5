"""Times the step with a training set the size of SVHN+Extra on the devices, and streamed from a file."""

import json
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from experiments.hardware import describe_hardware, process_megabytes
from mixmatch_jax import Dataset, configure, set_up
from mixmatch_jax.cli.main import Parser, run_program
from mixmatch_jax.training.trainer import Trainer


def _resident_megabytes(dataset: Dataset, epochs: int = 2, readings: int = 10) -> list[int]:
    """Streams all the images, through a network so small that it takes moments."""
    config = configure("svhn_extra", network="perceptron", filters=8, blocks=1, stream="always")
    trainer, resident = Trainer(config, dataset), []
    state = trainer.initial_state()
    for _ in range(readings):
        state, _ = trainer.advance(state, epochs * len(dataset.y_train) // config.batch_size // readings)
        resident.append(process_megabytes("VmRSS"))
    return resident


def main(arguments: Sequence[str]) -> None:
    parser = Parser("python -m experiments.benchmark_streaming", __doc__)
    parser.add_argument("--preset", default="fashion_mnist", help="A small network is the harder case.")
    parser.add_argument("--images", type=int, default=604_388)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=128, help="In each round.")
    parser.add_argument("--out", type=Path, help="Also write the results to this JSON file.")
    given = parser.parse_args(arguments)
    set_up(configure(given.preset))

    with tempfile.TemporaryFile() as file:
        images = np.memmap(file, np.uint8, "w+", shape=(given.images, 32, 32, 3))
        for part in np.array_split(images, 100):
            part[:] = np.random.default_rng(len(part)).integers(0, 256, part.shape, np.uint8)
        images.flush()
        dataset = Dataset.from_arrays(images, np.arange(given.images) % 10)
        trainers = {stream: Trainer(configure(given.preset, stream=stream), dataset) for stream in ("never", "always")}
        states = {stream: trainer.advance(trainer.initial_state(), 1)[0] for stream, trainer in trainers.items()}
        times: dict[str, list[float]] = {stream: [] for stream in trainers}
        for _ in range(given.rounds):
            for stream, trainer in trainers.items():
                started = time.perf_counter()
                states[stream], _ = trainer.advance(states[stream], given.steps)
                times[stream].append((time.perf_counter() - started) / given.steps)
        del trainers, states, trainer
        resident = _resident_megabytes(dataset)

    in_memory, streamed = map(statistics.median, times.values())
    results = {"preset": given.preset, "images": given.images, "hardware": describe_hardware()}
    results |= {"in_memory_seconds": in_memory, "streamed_seconds": streamed, "ratio": streamed / in_memory}
    results |= {"resident_megabytes": resident, "rounds": times}
    print(text := json.dumps(results, indent=2))
    if given.out:
        given.out.write_text(text + "\n")


if __name__ == "__main__":
    run_program(main)
