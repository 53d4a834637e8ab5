import json
import socket

import numpy as np
import pytest

from mixmatch_jax import UserError
from mixmatch_jax.models.dinov2 import Backbone
from tests.helpers import FIXTURES
from tests.pictures import picture, write_tiny_dinov2


def scaled_pictures(height, width):
    return np.float32([picture(seed, size=(width, height)) for seed in range(2)]) / 127.5 - 1


def our_features(source, images):
    backbone = Backbone.load(source, images.shape[1:], round(np.sqrt(images.shape[1] * images.shape[2])))
    return backbone.model.apply({"params": backbone.params}, images)


def their_features(source, images):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    pixels = ((images + 1) / 2 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    model = transformers.Dinov2Model.from_pretrained(source)
    return model(torch.tensor(pixels).float().permute(0, 3, 1, 2)).pooler_output.detach().numpy()


def test_features_match_those_recorded_from_transformers(tmp_path):
    recorded = json.loads((FIXTURES / "tiny_dinov2_features.json").read_text())
    np.testing.assert_allclose(our_features(write_tiny_dinov2(tmp_path), scaled_pictures(12, 28)), recorded, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(224, 224), (168, 294)])
def test_the_published_model_matches_transformers(shape):
    images, name = scaled_pictures(*shape), "facebook/dinov2-small"
    np.testing.assert_allclose(our_features(name, images), their_features(name, images), atol=1e-3, rtol=0)


def test_offline_the_error_names_the_alternative(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.delattr(socket, "getaddrinfo")
    with pytest.raises(UserError, match="mixmatch train scratch"):
        Backbone.load("nobody/nothing", (32, 32, 3), 224)


@pytest.mark.parametrize(("name", "revision"), [("facebook/dinov2-small", "ed25f3a"), ("mine/dinov2@v2", "v2")])
def test_a_hub_name_means_one_revision(tmp_path, monkeypatch, name, revision):
    asked = []
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, revision: asked.append(revision))
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda _, revision, **__: asked.append(revision) or tmp_path
    )
    write_tiny_dinov2(tmp_path)
    Backbone.load(name, (8, 8, 3), 8)
    assert [each[:7] for each in asked] == [revision] * 3


def test_another_kind_of_model_is_refused(tmp_path):
    (write_tiny_dinov2(tmp_path) / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(UserError, match=r"does not hold DINOv2.*bert"):
        Backbone.load(tmp_path, (32, 32, 3), 224)
