from mixmatch_jax import configure, train
from tests.helpers import Perceptron


def test_the_same_request_finds_the_same_folder(tmp_path, monkeypatch):
    def folders_after(**settings):
        config = configure(method="supervised", batch_size=16, devices=1, **dict(steps=1) | settings)
        train(config, model=Perceptron(), quiet=True)
        return len(list(tmp_path.glob("runs/digits-supervised-*/result.json")))

    monkeypatch.chdir(tmp_path)
    assert [folders_after(), folders_after(steps=2, log_every=1), folders_after(split_seed=2)] == [1, 1, 2]
