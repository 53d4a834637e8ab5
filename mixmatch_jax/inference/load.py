"""`load`: opens a run to predict with it, to score it or to export it."""

import dataclasses
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from etils import epath
from numpy.typing import ArrayLike

from mixmatch_jax.config.config import plain_value
from mixmatch_jax.core.labels import PyTree
from mixmatch_jax.data import Dataset, open_source
from mixmatch_jax.data.dataset import as_inputs, encode_labels
from mixmatch_jax.data.folders.listing import list_images
from mixmatch_jax.data.folders.near_duplicates import digests
from mixmatch_jax.data.reading import Channels, Reading
from mixmatch_jax.data.sources import is_folder
from mixmatch_jax.distributed.devices import Devices
from mixmatch_jax.errors import UserError, warn
from mixmatch_jax.inference.export import export
from mixmatch_jax.inference.inputs import file_batches
from mixmatch_jax.models.confidence import Calibration, calibrated
from mixmatch_jax.models.dinov2 import Backbone
from mixmatch_jax.models.linear import LinearModel
from mixmatch_jax.runs.artifacts import read_arrays
from mixmatch_jax.runs.checkpoints import Checkpoints
from mixmatch_jax.runs.manifest import BACKBONE, LINEAR_MODEL, TRAINED_ON, Manifest
from mixmatch_jax.runs.result import Result
from mixmatch_jax.support.checksums import checksum
from mixmatch_jax.support.error_rate import ErrorRate
from mixmatch_jax.support.failures import failures_explained
from mixmatch_jax.support.storage import as_path
from mixmatch_jax.support.text import spelling
from mixmatch_jax.training.classifier import Classifier
from mixmatch_jax.training.evaluation import Predictor
from mixmatch_jax.training.frozen_features import FeatureExtractor
from mixmatch_jax.training.probes import Code
from mixmatch_jax.training.state import Weights


class Run:
    """A run at its latest checkpoint. `model.apply(ema_variables, scaling(inputs), train=False)` gives logits.

    On a frozen backbone, `model` is the head, and its inputs are `encoder.features(images)`. For those and for
    embeddings, a linear model votes with it in `predict`, and gives the confidence.
    """

    def __init__(self, workdir: epath.Path, own_model: nn.Module | None) -> None:
        manifest = Manifest.read(workdir)
        _check_model(workdir, manifest, own_model)
        checkpoints = Checkpoints(workdir)
        if checkpoints.latest_step is None:
            raise UserError(f"{workdir} has no checkpoint yet. Train for longer first.")
        self.config, self.data, self.step = manifest.config, manifest.data, checkpoints.latest_step
        self.class_names, self.scaling = manifest.data.class_names, manifest.network_scaling
        self._trained_on_checksum = manifest.trained_on_checksum
        self._workdir, self._own_model = workdir, own_model

        shape, devices = manifest.data.example_shape, Devices(jax.local_devices())
        self._backbone = self.encoder = None
        if self.config.backbone:
            self._backbone = Backbone.load_copy(
                workdir / BACKBONE, manifest.backbone_checksum, shape, self.config.image_size
            )
            if not self.config.fine_tune:
                self.encoder, shape = FeatureExtractor(self._backbone, manifest.scaling), (self._backbone.model.width,)
        classifier = Classifier.build(self.config, len(self.class_names), devices.platform, own_model, self._backbone)
        statistics = jax.eval_shape(lambda: classifier.initialize(jax.random.key(0), shape))
        params = statistics.pop("params")
        items, _ = checkpoints.restore({"weights": Weights(params, params, statistics)._asdict()})
        weights = devices.replicate(Weights(**items["weights"]))
        self.model = classifier.model
        self.live_variables, self.ema_variables = weights.live_variables, weights.ema_variables
        self._predictor = Predictor(classifier, self.scaling, devices)

        self._linear, self._calibration, self.labeled_vectors = None, Calibration(), None
        if self.config.has_linear_model:
            if not (arrays := read_arrays(workdir / LINEAR_MODEL)):
                raise UserError(f"{workdir / LINEAR_MODEL} is lost. Run the training command again to rewrite it.")
            self._linear, self.labeled_vectors = LinearModel.from_arrays(arrays), arrays["labeled"]
            if (result := Result.read(workdir)) and result.calibration:
                self._calibration = Calibration(*result.calibration)

    @failures_explained()
    def predict(self, images: ArrayLike) -> np.ndarray:
        """Returns `[count, classes]` probabilities, for images stored as the training images were."""
        return self._predict(images, self.config.channels)

    def network_inputs(self, images: ArrayLike, channels: Channels = "last") -> np.ndarray:
        """Checks inputs, and returns them as the trained network takes them, but for its `scaling`."""
        inputs = as_inputs(images, "images", self.data.example_shape, channels)
        self.data.check_units(inputs, "images")
        return self.encoder.features(inputs) if self.encoder else inputs

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        """Takes what `network_inputs` returns."""
        return self._with_linear_model(self._predictor.probabilities(self.ema_variables, inputs), inputs)

    def _predict(self, images: ArrayLike, channels: Channels = "last") -> np.ndarray:
        return self.probabilities(self.network_inputs(images, channels))

    def _with_linear_model(self, probabilities: Any, inputs: Any) -> Any:
        if not self._linear:
            return probabilities
        with jax.default_matmul_precision("highest"):
            return calibrated(probabilities, self._linear(self.scaling(inputs)), self._calibration)

    def predict_files(self, paths: Iterable[epath.PathLike]) -> np.ndarray:
        """Returns `[count, classes]` probabilities for image files of any size and format."""
        return np.concatenate(
            [np.empty((0, len(self.class_names)), np.float32), *map(self._predict, self._read(paths))]
        )

    def test_error(self, data: Dataset | str | None = None) -> float:
        """Returns `error_rate` in percent."""
        return self.error_rate(data).percent

    def error_rate(self, data: Dataset | str | None = None, **reading: Any) -> ErrorRate:
        """Returns the mistakes on the test set of `data`, or of the run's own data, with their interval.

        A folder that has no test images is scored on its labelled ones. Any that the run trained on are left out.
        `reading` takes the fields of `Reading` that settle how another source is read.
        """
        if isinstance(data, str) and is_folder(data):
            return self._error_on_folder(as_path(data), Reading(**reading))
        reading.setdefault("channels", self.config.channels)
        dataset = open_source(data, **reading) if isinstance(data, str) else data or self._own_data()
        if not len(dataset.y_test):
            raise UserError("The data has no test set to score. Give --data a folder or a file of test images.")
        return ErrorRate.of(self._predict(dataset.x_test), self._in_own_classes(dataset))

    def export(self, folder: epath.PathLike) -> None:
        """Writes the model, with its preprocessing, as a program that JAX alone can run."""
        portable = dataclasses.replace(self.config, convolution="plain", precision="float32")
        classifier = Classifier.build(portable, len(self.class_names), "cpu", self._own_model, self._backbone)
        weights: PyTree = jax.device_get((self.encoder and self.encoder.params, self.ema_variables))

        def probabilities(inputs: jax.Array) -> jax.Array:
            inputs = self.encoder.function(weights[0], inputs) if self.encoder else inputs
            return self._with_linear_model(jax.nn.softmax(classifier.infer(weights[1], self.scaling(inputs))), inputs)

        export(probabilities, self.data, as_path(folder))

    def _read(self, paths: Iterable[epath.PathLike]) -> Iterator[np.ndarray]:
        for batch in file_batches(map(as_path, paths), self.data):
            for error in batch.errors.values():
                raise error
            yield batch.inputs

    def _own_data(self) -> Dataset:
        if not self.config.data:
            raise UserError("This run was given its data as arrays. Name the data to score with --data.")
        dataset = open_source(self.config.data, ranges=self.data.ranges, **self.config.reading)
        if dataset.fingerprint() != self.data.fingerprint:
            raise UserError(
                f"{self.config.data} or its label file has changed since training. To score it, give --data."
            )
        return dataset

    def _error_on_folder(self, source: epath.Path, reading: Reading) -> ErrorRate:
        listing = list_images(source, reading)
        if not (entries := listing.test or [entry for entry in listing.train if entry.label]):
            raise UserError(f"{source} has no labelled images to score.")
        for line in (*listing.notes, *(f"Passed over {each}." for each in listing.passed_over)):
            print(line, file=sys.stderr)
        known_as = {spelling(name): name for name in self.class_names} | {name: name for name in self.class_names}
        names = [known_as.get(entry.label) or known_as.get(spelling(entry.label), entry.label) for entry in entries]
        labels = encode_labels(np.array(names), self.class_names)
        known = self._workdir / TRAINED_ON
        trained_on = np.frombuffer(known.read_bytes() if known.exists() else b"", "<u8")
        if self._trained_on_checksum not in (None, checksum(trained_on.tobytes())):
            raise UserError(f"{known} is damaged. Run the training command again to rewrite it.")
        unseen, probabilities = [], []
        for images in self._read(listing.root / entry.name for entry in entries):
            unseen.append(~np.isin(digests(images), trained_on))
            probabilities.append(self._predict(images[unseen[-1]]))
        if not len(labels := labels[np.concatenate(unseen)]):
            raise UserError(f"The run trained on every labelled image in {source}, so there is nothing to score.")
        if seen := len(entries) - len(labels):
            warn(f"Left out {seen:,} images of {source} that the run trained on.")
        return ErrorRate.of(np.concatenate(probabilities), labels)

    def _in_own_classes(self, dataset: Dataset) -> np.ndarray:
        """Matches classes by name, or by position if one side only numbers them."""
        theirs, ours = dataset.class_names, self.class_names
        numbered = tuple(map(str, range(len(ours))))
        has_words = not all(name.isdigit() for name in theirs + ours)
        if len(theirs) == len(ours) and numbered in (theirs, ours) and has_words:
            return dataset.y_test
        return encode_labels(np.array(theirs)[dataset.y_test], ours)


@failures_explained()
def load(workdir: epath.PathLike, *, model: nn.Module | None = None) -> Run:
    """Opens the latest checkpoint of a run, finished or not. A run of your own model needs that model again."""
    return Run(as_path(workdir), model)


def _check_model(workdir: epath.Path, manifest: Manifest, model: nn.Module | None) -> None:
    """Other fields or other code would take the same weights, and predict nonsense."""
    saved, given = manifest.own_model, plain_value(model)
    if saved and not given:
        raise UserError(f"{workdir} was trained with its own {saved['class']}. Use load(workdir, model=...).")
    if given and not saved:
        raise UserError(f"{workdir} was trained with a built-in network. Use load(workdir), without a model.")
    # A field that was added or removed since is judged by what the model computes.
    changes = [
        f"{name} is {saved[name]} there and {given[name]} here"
        for name in saved or ()
        if given.get(name, saved[name]) != saved[name]
    ]
    if (
        not changes
        and given
        and manifest.code
        and manifest.code.changed_parts(Code(model=model).fingerprint(manifest.code.shapes))
    ):
        changes = ["its code has changed, so that it computes something else"]
    if changes:
        raise UserError(f"{workdir} was trained with another model: {'; '.join(changes)}. Pass that one.")
