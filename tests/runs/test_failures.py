"""Kills, full disks and half-written files."""

import errno
import multiprocessing
import os
import random
import resource
import shutil
import time
from pathlib import Path

import jax
import numpy as np
import optax
import pytest

from mixmatch_jax import UserError, load, set_up, train
from mixmatch_jax.support.cache import cached
from tests.helpers import Perceptron, after_logging, flat, metric_lines, small_config, train_in_child_process


def run(workdir, optimizer=None, **settings):
    return train(small_config(**settings), workdir, model=Perceptron(), optimizer=optimizer, quiet=True)


def weights(workdir):
    loaded = load(workdir, model=Perceptron())
    return flat((loaded.live_variables, loaded.ema_variables))


def checkpoints(workdir):
    return sorted(int(path.name) for path in workdir.glob("checkpoints/*"))


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    run(workdir := tmp_path_factory.mktemp("undisturbed"), checkpoint_seconds=0)
    return workdir


def test_checkpoints_are_written_on_a_timer_and_pruned(undisturbed):
    assert checkpoints(undisturbed) == [10, 15, 20]


def test_a_half_written_checkpoint_is_passed_over(tmp_path, undisturbed):
    shutil.copytree(undisturbed, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("result.json"))
    (tmp_path / "checkpoints/20/tally.json").unlink()
    shutil.rmtree(tmp_path / "checkpoints/20/training")
    assert load(tmp_path, model=Perceptron()).step == 15
    run(tmp_path)
    np.testing.assert_array_equal(weights(tmp_path), weights(undisturbed))
    assert metric_lines(tmp_path) == metric_lines(undisturbed)


def test_a_full_disk_is_named_and_loses_no_checkpoint(tmp_path, undisturbed, monkeypatch):
    run(tmp_path, steps=10)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    after_logging(monkeypatch, 15, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, limits[1])))
    try:
        with pytest.raises(UserError, match=r"Cannot write to .* step 10 is intact\. Free some space"):
            run(tmp_path, checkpoint_seconds=1e9)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert checkpoints(tmp_path) == [10]
    run(tmp_path)
    np.testing.assert_array_equal(weights(tmp_path), weights(undisturbed))
    assert metric_lines(tmp_path) == metric_lines(undisturbed)


def test_the_last_good_checkpoint_outlives_a_loss_that_is_not_finite(tmp_path):
    blows_up = optax.sgd(lambda step: jax.numpy.where(step < 12, 0.01, np.inf))
    with pytest.raises(UserError, match=r"finite at step 14\..*checkpoint of step 10 is intact"):
        run(tmp_path, blows_up, checkpoint_seconds=0)
    assert np.isfinite(weights(tmp_path)).all()


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="Needs Linux.")
def test_a_run_on_one_machine_opens_no_network_socket(tmp_path, monkeypatch):
    def network_sockets():
        tables = [path.read_text() for name in ("tcp*", "udp", "udp6") for path in Path("/proc/net").glob(name)]
        known = {f"socket:[{row.split()[9]}]" for table in tables for row in table.splitlines()[1:]}
        return known & {os.path.basename(os.path.realpath(path)) for path in Path("/proc/self/fd").iterdir()}

    before, during = network_sockets(), []
    set_up(small_config(devices=8))
    after_logging(monkeypatch, 15, lambda: during.append(network_sockets()))
    run(tmp_path, checkpoint_seconds=0)
    assert during == [before]


def test_a_damaged_or_half_written_cache_is_built_again(tmp_path):
    def numbers(build=lambda folder: np.save(folder / "numbers.npy", np.arange(100))):
        return cached(tmp_path / "entry", build, lambda folder: np.load(folder / "numbers.npy").sum())

    def fill_the_disk(folder):
        raise OSError(errno.ENOSPC, "")

    with pytest.raises(UserError, match="is full"):
        numbers(fill_the_disk)
    (tmp_path / "entry.partial").mkdir()
    assert numbers() == numbers(fill_the_disk) == 4950
    os.truncate(tmp_path / "entry/numbers.npy", 200)
    assert numbers() == 4950


@pytest.mark.slow
def test_twenty_kills_change_nothing(tmp_path):
    context, generator = multiprocessing.get_context("forkserver"), random.Random(0)
    context.set_forkserver_preload(["mixmatch_jax.training.train", "sklearn.datasets"])

    def start(workdir):
        (process := context.Process(target=train_in_child_process, args=(workdir, 1500))).start()
        return process

    def saving(workdir):
        return any(not (folder / "tally.json").exists() for folder in workdir.glob("checkpoints/*"))

    calm, killed, kills_while_saving = tmp_path / "calm", tmp_path / "killed", 0
    start(calm).join()
    for number, step in enumerate(sorted(generator.sample(range(1200), 20))):
        process, earlier = start(killed), max(checkpoints(killed), default=0)
        if number % 4 == 0:  # While it starts.
            time.sleep(generator.uniform(0, 2))
        else:
            while process.is_alive() and max(checkpoints(killed), default=0) <= max(step, earlier):
                time.sleep(0.001)
            time.sleep(generator.uniform(0, 0.2))
        process.kill()
        process.join()
        assert process.exitcode == -9
        kills_while_saving += saving(killed)
    start(killed).join()

    assert kills_while_saving >= 3
    np.testing.assert_array_equal(weights(killed), weights(calm))
    assert metric_lines(killed) == metric_lines(calm)
    assert checkpoints(killed) == checkpoints(calm)
