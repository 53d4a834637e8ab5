"""Small runs of every kind that a release can store.

Run as a program, it writes an archive of them as the installed release stores them, with what that release predicts
and logs. Each run is cut back to an earlier checkpoint, so that a later release has to resume it.
"""

import contextlib
import dataclasses
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import flax.linen as nn
import numpy as np
import optax
import pandas as pd

from mixmatch_jax import Dataset, configure, load, train
from mixmatch_jax.methods import PseudoLabel
from mixmatch_jax.tabular import MixupRegressor, TableModel
from tests.pictures import write_tiny_dinov2

SHORT = dict(batch_size=8, devices=1, log_every=4, checkpoint_seconds=0, convolution="plain")
TABLE_COMMAND = ["table", "table.csv", "--target=y", "--folds=2", "--categorical", "kind", "--workdir=table"]


class Network(nn.Module):
    width: int = 4

    @nn.compact
    def __call__(self, x, train):
        return nn.Dense(3)(nn.relu(nn.BatchNorm(not train)(nn.Dense(self.width)(x.reshape(len(x), -1)))))


@dataclasses.dataclass(frozen=True)
class Eager(PseudoLabel):
    threshold: float = 0.4


def images():
    labels = np.arange(90) % 3
    pixels = np.random.RandomState(0).randint(0, 200, (90, 8, 8, 3)) + 50 * np.eye(3, dtype=int)[labels, None, None]
    return Dataset.from_arrays(np.uint8(pixels[:60]), labels[:60], np.uint8(pixels[60:]), labels[60:])


def table():
    generator = np.random.RandomState(0)
    frame = pd.DataFrame({"x": generator.normal(size=80).round(3), "kind": generator.choice(["a", "b"], 80)})
    return frame.assign(size=generator.uniform(1, 2, 80).round(3), y=np.where(frame.x > 0, "up", "down"))


def runs():
    """Returns the arguments of `train` for each run."""
    tiny, few = dict(filters=2, stages=1, blocks=1), dict(labels=12, **SHORT)
    own, timed = dict(model=Network(), optimizer=optax.adam(0.01)), dict(minutes=0.2, log_every=500)
    calls = {
        "paper": dict(config=configure("cifar10", steps=12, **tiny, **few)),
        "chosen": dict(config=configure("scratch", steps=12, filters=2, **few)),
        "freematch": dict(config=configure("cifar10_freematch", steps=12, operations=0, **tiny, **few)),
        "own": dict(config=configure("digits", method=Eager, steps=12, **few), **own),
        "timed": dict(config=configure("cifar10_fast", method="supervised", filters=2, operations=0, **few | timed)),
        "pretrained": dict(
            config=configure("pretrained", backbone="weights", image_size=8, steps=12, filters=4, **few)
        ),
    }
    return {name: call | dict(data=images(), quiet=True) for name, call in calls.items()}


def store_run(name, call):
    workdir = Path(name)
    train(workdir=workdir, **call)
    kept, *later = sorted((workdir / "checkpoints").iterdir(), key=lambda path: int(path.name))
    for folder in later:
        shutil.rmtree(folder)
    (workdir / "result.json").unlink()
    lines = [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]
    probabilities = load(workdir, model=call.get("model")).predict(images().x_test[:4])
    return dict(step=int(kept.name), probabilities=probabilities.tolist(), last_line=lines[-1])


def store_tables():
    frame = table()
    frame.to_csv("table.csv", index=False)
    subprocess.run([sys.executable, "-m", "mixmatch_jax", *TABLE_COMMAND], check=True)
    regressor = MixupRegressor(hidden_width=4, ignore=["y"], derived={"ratio": "x / size"})
    regressor.fit(frame, frame.x * 3).model_.save("regressor.npz")
    return {path: TableModel.load(path).predict(frame[:4]).tolist() for path in ("table/model.npz", "regressor.npz")}


def main(archive):
    archive = Path(archive).absolute()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_tiny_dinov2(Path("weights"))
        expected = {name: store_run(name, call) for name, call in runs().items()} | store_tables()
        shutil.rmtree("weights")
        Path("expected.json").write_text(json.dumps(expected))
        shutil.make_archive(str(archive).removesuffix(".tar.xz"), "xztar")


if __name__ == "__main__":
    main(*sys.argv[1:])
