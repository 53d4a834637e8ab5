"""`load`: opens a run to predict with it or to score it."""

import flax.linen as nn
import jax
import numpy as np
from etils import epath
from numpy.typing import ArrayLike

from mixmatch_jax.data import Dataset, open_source
from mixmatch_jax.data.dataset import as_inputs, encode_labels
from mixmatch_jax.errors import UserError
from mixmatch_jax.storage import as_path
from mixmatch_jax.training.checkpoints import Checkpoints
from mixmatch_jax.training.classifier import Classifier
from mixmatch_jax.training.devices import Devices
from mixmatch_jax.training.evaluation import Predictor
from mixmatch_jax.training.state import Weights
from mixmatch_jax.training.workdir import Manifest


class Run:
    """A run at its latest checkpoint. `model.apply(ema_variables, scaling(images), train=False)` gives logits."""

    def __init__(
        self, manifest: Manifest, step: int, weights: Weights, classifier: Classifier, devices: Devices
    ) -> None:
        self.config, self.class_names, self.scaling = manifest.config, manifest.data.class_names, manifest.scaling
        self.step, self.model = step, classifier.model
        weights = devices.replicate(weights)
        self.live_variables, self.ema_variables = weights.live_variables, weights.ema_variables
        self._manifest = manifest
        self._predictor = Predictor(classifier, manifest.scaling, devices)

    def predict(self, images: ArrayLike) -> np.ndarray:
        """Returns `[count, classes]` probabilities, for images stored as the training images were."""
        return self._predictor.probabilities(self.ema_variables, self._checked(images, "images"))

    def test_error(self, data: Dataset | str | None = None) -> float:
        """Returns the error in percent on the test set of `data`, or of the run's own data."""
        dataset = self._own_data() if data is None else open_source(data) if isinstance(data, str) else data
        if not len(dataset.y_test):
            raise UserError("The data has no test set to score. Give --data a file with x_test and y_test.")
        inputs = self._checked(dataset.x_test, "x_test")
        return self._predictor.error(self.ema_variables, inputs, self._in_own_classes(dataset))

    def _checked(self, values: ArrayLike, name: str) -> np.ndarray:
        inputs = as_inputs(values, name, self._manifest.data.example_shape)
        self.scaling.check_units(inputs, name)
        return inputs

    def _own_data(self) -> Dataset:
        if not self.config.data:
            raise UserError("This run was given its data as arrays. Name the data to score with --data.")
        dataset = open_source(self.config.data)
        if dataset.fingerprint() != self._manifest.data.fingerprint:
            raise UserError(f"{self.config.data} has changed since training. To score it anyway, name it with --data.")
        return dataset

    def _in_own_classes(self, dataset: Dataset) -> np.ndarray:
        """Matches classes by name, or by position if one side only numbers them."""
        theirs, ours = dataset.class_names, self.class_names
        numbered = tuple(map(str, range(len(ours))))
        has_words = not all(name.isdigit() for name in theirs + ours)
        if len(theirs) == len(ours) and numbered in (theirs, ours) and has_words:
            return dataset.y_test
        return encode_labels(np.array(theirs)[dataset.y_test], ours)


def load(workdir: epath.PathLike, *, model: nn.Module | None = None) -> Run:
    """Opens the latest checkpoint of a run, finished or not. A run of your own model needs that model again."""
    workdir = as_path(workdir)
    manifest = Manifest.read(workdir)
    if manifest.own_model and model is None:
        raise UserError(
            f"{workdir} was trained with its own {manifest.own_model['class']}. Use load(workdir, model=...)."
        )
    devices = Devices(jax.local_devices())
    classifier = Classifier.build(manifest.config, len(manifest.data.class_names), devices.platform, model)
    statistics = jax.eval_shape(lambda: classifier.initialize(jax.random.key(0), manifest.data.example_shape))
    params = statistics.pop("params")
    checkpoints = Checkpoints(workdir)
    if (step := checkpoints.latest_step) is None:
        raise UserError(f"{workdir} has no checkpoint yet. Train for longer first.")
    weights = checkpoints.restore_weights(Weights(params, params, statistics))
    return Run(manifest, step, weights, classifier, devices)
