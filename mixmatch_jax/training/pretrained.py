"""Puts a pretrained backbone in front of a run's network."""

from typing import Any

from etils import epath

from mixmatch_jax.config.config import plain_value
from mixmatch_jax.data import Dataset, Scaling
from mixmatch_jax.distributed import hosts
from mixmatch_jax.models.dinov2 import Backbone
from mixmatch_jax.models.vision_transformer import VisionTransformer
from mixmatch_jax.runs.manifest import BACKBONE, Manifest
from mixmatch_jax.training.frozen_features import FeatureExtractor


def apply_backbone(
    manifest: Manifest, dataset: Dataset, workdir: epath.Path, quiet: bool
) -> tuple[Manifest, Backbone | None, Dataset]:
    """Returns the run's backbone, if any, and what its network trains on: `dataset`, or its frozen features."""
    config, loaded = manifest.config, []
    if not config.backbone:
        return manifest, None, dataset

    def load() -> dict[str, Any]:
        sizes = dataset.x_train.shape[1:], config.image_size
        if (workdir / BACKBONE / "config.json").exists():  # A run that has begun goes on with its own copy.
            loaded.append(Backbone.load_copy(workdir / BACKBONE, Manifest.read(workdir).backbone_checksum, *sizes))
        else:
            loaded.append(Backbone.load(config.backbone, *sizes))
        return {name: value for name, value in plain_value(loaded[0].model).items() if name not in ("class", "dtype")}

    fields = hosts.from_primary(load)  # The other hosts get only the architecture.
    architecture = VisionTransformer(**fields | {"grid": tuple(fields["grid"])})
    backbone = loaded[0] if loaded else Backbone(architecture, {}, workdir, "")
    manifest = manifest._replace(backbone_checksum=backbone.checksum)
    if config.fine_tune:
        return manifest, backbone, dataset
    features = hosts.share_dataset(lambda: FeatureExtractor(backbone, manifest.scaling).encode(dataset, quiet))
    return manifest._replace(feature_scaling=Scaling.fit(features.x_train, config.scaling)), backbone, features
