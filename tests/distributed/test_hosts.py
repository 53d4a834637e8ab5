"""Two processes of two CPU devices each, on loopback."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

from mixmatch_jax import configure, load, train
from tests.helpers import QUICK_TO_COMPILE, TINY_NETWORK, flags, flat, metric_lines
from tests.pictures import write_tiny_dinov2

# SGD, as Adam would magnify rounding and hide a gradient that is too large by the number of hosts.
SETTINGS = dict(batch_size=16, optimizer="sgd", ramp_examples=0, convolution="plain", **TINY_NETWORK)
SETTINGS |= dict(log_every=2, eval_every=4, labels=40)
PROGRAM = [sys.executable, "-m", "mixmatch_jax", "train", "digits", "--devices=4", "--host_timeout=10"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def start(tmp_path, digits):
    """Starts both hosts, in separate folders. Only host 0's has the data and the workdir."""
    started = []
    for host in "01":
        (tmp_path / host).mkdir()
    names = ("x_train", "y_train", "x_test", "y_test")
    np.savez(tmp_path / "0/data.npz", **{name: getattr(digits, name) for name in names})

    def start_hosts(second_host=(), **settings):
        common = flags(**SETTINGS | settings, data="data.npz", workdir="run", coordinator=f"127.0.0.1:{free_port()}")
        for host, extra in enumerate([(), second_host]):
            command = [*PROGRAM, *common, "--hosts=2", f"--host={host}", *extra]
            output = dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
            started.append(
                subprocess.Popen(command, cwd=tmp_path / str(host), env=os.environ | QUICK_TO_COMPILE, **output)
            )
        return started[-2:]

    yield start_hosts
    for process in started:
        process.kill()
        process.communicate()


def wait_for(condition, processes):
    while not condition():
        for process in processes:
            assert process.poll() is None, process.stdout.read()
        time.sleep(0.01)


def assert_matches_one_device(workdir, steps):
    alone = workdir.with_name("alone")
    train(configure(steps=steps, devices=1, **SETTINGS), alone, quiet=True)
    np.testing.assert_allclose(flat(load(workdir).live_variables), flat(load(alone).live_variables), atol=2e-4)
    lines, expected = metric_lines(workdir), metric_lines(alone)
    assert [line["step"] for line in lines] == [line["step"] for line in expected]
    for name, tolerance in {"loss": 1e-3, "test_error": 0.5}.items():
        assert [line.get(name) for line in lines] == pytest.approx([line.get(name) for line in expected], abs=tolerance)


@pytest.mark.slow
def test_hosts_agree_on_a_timed_runs_length(start, tmp_path):
    for process in start(minutes=0.7, method="fast_mixmatch", ramp_examples=None, log_every=50, eval_every=None):
        assert process.wait() == 0, process.stdout.read()
    assert load(tmp_path / "0/run").step == load(tmp_path / "0/run").config.steps > 1


def test_a_signal_to_one_host_stops_both_and_one_process_goes_on(start, tmp_path):
    workdir, processes = tmp_path / "0/run", start(steps=10_000, stream="always")
    wait_for(lambda: (workdir / "metrics.jsonl").exists() and len(metric_lines(workdir)) >= 2, processes)
    processes[1].send_signal(signal.SIGTERM)
    outputs = [process.communicate(timeout=100)[0] for process in processes]
    assert [process.returncode for process in processes] == [143, 143], outputs
    assert "4 x cpu on 2 hosts" in outputs[0]
    (step,) = {int(re.search(r"saved at step (\d+)", output)[1]) for output in outputs}
    assert not list((tmp_path / "1").iterdir())

    assert load(workdir).step == step
    train(configure(steps=step + 4, devices=2, **SETTINGS), workdir, quiet=True)
    assert_matches_one_device(workdir, step + 4)


@pytest.mark.slow
@pytest.mark.parametrize("killed", [0, 1])
def test_when_one_host_is_killed_the_other_exits_and_both_resume(start, tmp_path, killed):
    workdir, processes = tmp_path / "0/run", start(steps=40, checkpoint_seconds=0)
    wait_for(lambda: (workdir / "checkpoints/4/tally.json").exists(), processes)
    processes[killed].kill()
    assert processes[1 - killed].wait(timeout=2 * 10) != 0  # Twice --host_timeout.
    outputs = [(process.communicate(timeout=200)[0], process.returncode) for process in start(steps=40)]
    assert [status for _, status in outputs] == [0, 0], outputs
    assert "Resuming at step" in outputs[0][0]
    assert_matches_one_device(workdir, 40)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(second_host=["--seed=1"]), "Host 1 was given another run"),
        (dict(learning_rate=1e30), "stopped being finite"),
        (dict(batch_size=18), "--batch_size 16 or 20"),
    ],
)
def test_both_hosts_name_a_mistake(start, settings, message):
    for process in start(steps=8, **settings):
        output = process.communicate(timeout=200)[0]
        assert (process.returncode, message in output, "Traceback" in output) == (1, True, False), output


@pytest.mark.slow
@pytest.mark.parametrize("fine_tune", [False, True])
def test_only_host_0_needs_the_backbone(start, tmp_path, fine_tune):
    write_tiny_dinov2(tmp_path / "0/weights")
    on_features = dict(backbone="weights", network="perceptron", image_size=8, shift=0, flip=False, fine_tune=fine_tune)
    for process in start(steps=4, **on_features):
        output = process.communicate(timeout=200)[0]
        assert process.returncode == 0, output
    assert load(tmp_path / "0/run").test_error() == metric_lines(tmp_path / "0/run")[-1]["test_error"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("mpirun"), reason="Needs Open MPI, such as Debian's openmpi-bin.")
def test_mpirun_is_detected(tmp_path):
    port = free_port()
    on_loopback = {"JAX_COORDINATOR_PORT": str(port), "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}"}
    mpirun = ["mpirun", "-n", "2", "--oversubscribe", "--allow-run-as-root", "--mca", "oob_tcp_if_include", "lo"]
    command = [*mpirun, *PROGRAM, *flags(**SETTINGS, steps=8, workdir=tmp_path / "run")]
    done = subprocess.run(command, env=os.environ | on_loopback, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "4 x cpu on 2 hosts" in done.stderr
    assert_matches_one_device(tmp_path / "run", 8)
