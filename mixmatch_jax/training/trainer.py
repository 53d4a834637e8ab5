"""Assembles a configuration and a data set into compiled training and evaluation. It writes no files."""

import copy
import functools
import itertools

import flax.linen as nn
import jax
import numpy as np
import optax

from mixmatch_jax.config import Config
from mixmatch_jax.data import Dataset, Scaling, make_split
from mixmatch_jax.data.corruption import corrupt
from mixmatch_jax.data.sampling import MAX_STREAM_LENGTH
from mixmatch_jax.data.splits import balanced
from mixmatch_jax.distributed import hosts
from mixmatch_jax.distributed.devices import Devices
from mixmatch_jax.errors import UserError
from mixmatch_jax.models.confidence import vote
from mixmatch_jax.models.dinov2 import Backbone
from mixmatch_jax.models.linear import LinearModel
from mixmatch_jax.models.smoothing import Smoother
from mixmatch_jax.runs.artifacts import MixedExamples
from mixmatch_jax.runs.checkpoints import zeros_like
from mixmatch_jax.settings import AUTO
from mixmatch_jax.support.error_rate import ErrorRate
from mixmatch_jax.training.classifier import Classifier
from mixmatch_jax.training.evaluation import Predictor
from mixmatch_jax.training.input_pipeline import InputPipeline, Pools
from mixmatch_jax.training.state import TrainState
from mixmatch_jax.training.streaming import WINDOW_BYTES, Windows, fits_on
from mixmatch_jax.training.train_step import TrainStep
from mixmatch_jax.training.update import Learner

STEPS_PER_BLOCK = 128
_TRIAL_LENGTH = 2**20
_MOST_LABELED_SCORED = 1000
_QUICK_TO_COMPILE = {"xla_backend_optimization_level": 0}  # For a program that runs once.


class Trainer:
    """The compiled train step and evaluation of one resolved configuration. The options replace its defaults."""

    def __init__(
        self,
        config: Config,
        dataset: Dataset,
        *,
        model: nn.Module | None = None,
        optimizer: optax.GradientTransformation | None = None,
        devices: Devices | None = None,
        backbone: Backbone | None = None,
        scaling: Scaling | None = None,
    ) -> None:
        self.config, self.dataset, self.backbone = config, dataset, backbone
        self.example_shape = dataset.x_train.shape[1:]
        self.num_classes = len(dataset.class_names)
        self._check_sizes(own_model=model is not None)
        self.devices = devices or Devices.for_batch(config.batch_size, config.devices)
        self.split = make_split(dataset, labels=config.labels, validation=config.validation, seed=config.split_seed)
        self.labels = corrupt(dataset, self.split.labeled, share=config.corrupt_labels, seed=config.split_seed)
        self.scaling = scaling or Scaling.fit(dataset.x_train, config.scaling)

        classifier = Classifier.build(config, self.num_classes, self.devices.platform, model, backbone)
        pipeline = InputPipeline.build(config, dataset, self.scaling)
        self.learner = Learner.build(config, classifier, optimizer)
        self._weight_key, self.key = jax.random.split(jax.random.key(config.seed))
        self._initialize = jax.jit(self._initial_state, compiler_options=_QUICK_TO_COMPILE)
        self.state_shapes: TrainState = self._initialize.eval_shape(self._weight_key)
        automatic = config.stream == "auto" and hosts.from_primary(lambda: not fits_on(self.devices, dataset.x_train))
        streamed = automatic or config.stream == "always"
        steps_in_window = max(WINDOW_BYTES // (pipeline.examples_per_step * dataset.x_train[0].nbytes), 1)
        block = min(self._block_size(own_model=model is not None), steps_in_window if streamed else STEPS_PER_BLOCK)
        self.train_step = TrainStep(pipeline, self.learner, block, streamed)
        self._take_steps = self.devices.run_everywhere(self.train_step)
        self.latest_mixed: MixedExamples | None = None
        self.predictor = Predictor(classifier, self.scaling, self.devices)

    @functools.cached_property
    def pools(self) -> Pools:
        """The training set on the devices."""
        labeled = balanced(self.split.labeled, self.labels, self.config.balance).astype(np.int32)
        unlabeled = self.split.unlabeled.astype(np.int32)
        inputs = self.dataset.x_train[:0] if self.train_step.streamed else self.dataset.x_train
        return self.devices.replicate(Pools(inputs, self.labels, labeled, unlabeled))

    def with_labels(self, labeled: np.ndarray) -> "Trainer":
        """Returns a trainer that draws only these labelled examples. It shares this one's compiled step."""
        drawn = balanced(labeled[np.argsort(self.labels[labeled], kind="stable")], self.labels, self.config.balance)
        evenly = np.linspace(0, len(drawn), len(self.pools.labeled), endpoint=False).astype(int)
        other = copy.copy(self)
        other.pools = self.pools._replace(labeled=self.devices.replicate(drawn[evenly].astype(np.int32)))
        vars(other).pop("_windows", None)
        return other

    @functools.cached_property
    def smoothing(self) -> tuple[Smoother, np.ndarray]:
        """The smoother over the vectors that are trained on, and what it makes of the labelled ones."""
        inputs, split = self.dataset.x_train, self.split
        smoother = Smoother.fit(self.scaling(inputs[np.union1d(split.labeled, split.unlabeled)]), self.config.neighbors)
        labeled = self.scaling(inputs[split.labeled])
        return smoother, smoother(labeled, labeled)

    @functools.cached_property
    def linear_model(self) -> LinearModel | None:
        """It needs no training steps, so it is the same all through a run."""
        labels = self.labels[self.split.labeled]
        return LinearModel.fit(*self.smoothing, labels, self.num_classes) if self.config.has_linear_model else None

    @functools.cached_property
    def _windows(self) -> Windows:
        return Windows(self.dataset.x_train, self.train_step, self.devices, self.pools, self.key)

    def initial_state(self) -> TrainState:
        """Returns the state at step 0, on the devices."""
        state = self._initialize(self._weight_key)
        if self.backbone and self.config.fine_tune:
            for params in (state.weights.params, state.weights.ema_params):
                params["backbone"] = jax.tree.map(jax.numpy.array, self.backbone.params)
        return self.devices.replicate(state)

    def shared_state(self, restored: TrainState | None = None) -> TrainState:
        """Returns on every host the state that host 0 has restored, or else its initial one."""
        state = restored or (self.initial_state() if hosts.is_primary() else zeros_like(self.state_shapes))
        return self.devices.replicate(hosts.share_tree(state))

    def advance(self, state: TrainState, steps: int, length: int = 0) -> tuple[TrainState, dict[str, np.ndarray]]:
        """Takes `steps` steps, using up `state`, and returns each metric as `[steps, ...]`.

        `length` is the run's, where a time budget left it `AUTO` in the configuration.
        """
        length = length or (_TRIAL_LENGTH if self.config.steps is AUTO else self.config.steps)
        block, start = self.train_step.block, int(state.step)
        edges = [start, *range((start // block + 1) * block, start + steps, block), start + steps]
        tables = []
        for first, last in itertools.pairwise(edges):
            pools = (
                self.pools._replace(inputs=self._windows[first // block]) if self.train_step.streamed else self.pools
            )
            counts = np.int32(last - first), np.int32(length)
            state, table, self.latest_mixed = self._take_steps(state, pools, self.key, *counts)
            tables.append(table)
        taken = slice(start % block, start % block + steps)
        return state, jax.tree.map(lambda *columns: np.concatenate(columns)[taken], *jax.device_get(tables))

    def evaluate(self, state: TrainState) -> dict[str, ErrorRate]:
        """Returns the EMA weights' error on clean labelled, validation and test examples."""
        largest_first = sorted(self._scored, key=lambda name: -len(self._scored[name][1]))  # Others reuse its program.
        errors = {name: self._error(state, *self._scored[name]) for name in largest_first}
        return {name: errors[name] for name in self._scored}

    @functools.cached_property
    def _scored(self) -> dict[str, tuple[np.ndarray, np.ndarray, np.ndarray | None]]:
        """The inputs and labels for each error, with any linear model's logits."""
        dataset, split, linear = self.dataset, self.split, self.linear_model
        labeled = split.labeled[:: -(-len(split.labeled) // _MOST_LABELED_SCORED)]
        scored = {"labeled_error": (dataset.x_train[labeled], self.labels[labeled])}
        if len(split.validation) > 1:  # The paper's runs hold out a single image.
            scored["validation_error"] = dataset.x_train[split.validation], dataset.y_train[split.validation]
        elif len(dataset.y_val):
            scored["validation_error"] = dataset.x_val, dataset.y_val
        if len(dataset.y_test):
            scored["test_error"] = dataset.x_test, dataset.y_test
        return {name: (x, y, linear(self.scaling(x)) if linear else None) for name, (x, y) in scored.items()}

    def _error(self, state: TrainState, inputs: np.ndarray, labels: np.ndarray, logits: np.ndarray | None) -> ErrorRate:
        own = slice(jax.process_index(), None, jax.process_count())
        probabilities = self.predictor.probabilities(state.weights.ema_variables, inputs[own])
        mistakes, _ = ErrorRate.of(
            probabilities if logits is None else vote(probabilities, logits[own])[0], labels[own]
        )
        return ErrorRate(sum(hosts.gather(int(mistakes))), len(labels))

    def _initial_state(self, key: jax.Array) -> TrainState:
        variables = self.learner.classifier.initialize(key, self.example_shape)
        return self.learner.initial_state(variables, self.num_classes)

    def _block_size(self, own_model: bool) -> int:
        if not own_model and (self.learner.classifier.tuned or self.devices.platform != "cpu"):
            return STEPS_PER_BLOCK
        trace = self.learner.classifier.trace(self.state_shapes.weights.live_variables, self.example_shape)
        if (shape := trace.out_avals[0].shape) != (1, self.num_classes):
            raise UserError(f"The model must give {self.num_classes} logits an example, but gives {shape[1:]}.")
        # On the CPU, the gradient of XLA's own convolution is many times slower inside a loop than outside.
        return 1 if self.devices.platform == "cpu" and "conv_general_dilated" in str(trace) else STEPS_PER_BLOCK

    def _check_sizes(self, own_model: bool) -> None:
        config = self.config
        takes_vectors = own_model or config.network == "perceptron"
        if len(self.example_shape) != 3 and (config.shift or config.flip or not takes_vectors):
            raise UserError(
                f"Examples of shape {self.example_shape} are not images. Reshape them to [height, width, channels], "
                "or use the preset embeddings, or your own model with --shift 0 and --noflip."
            )
        if config.has_linear_model and len(self.example_shape) != 1:
            raise UserError("--neighbors and --folds are for embeddings and for frozen features, not for images.")
        if not config.minutes and config.steps * config.unlabeled_batch_size > MAX_STREAM_LENGTH:
            raise UserError(f"--steps times the batch is over the limit of {MAX_STREAM_LENGTH:,} examples.")
