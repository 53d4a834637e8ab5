import os
import subprocess
import sys
from collections import defaultdict
from types import SimpleNamespace

import jax
import pytest
from jax._src.clusters import cloud_tpu_cluster

from mixmatch_jax import Cluster, UserError
from mixmatch_jax.distributed import runtime

SRUN = dict(SLURM_STEP_NUM_TASKS="4", SLURM_PROCID="3", SLURM_LOCALID="3")
MPIRUN_5 = dict(OMPI_COMM_WORLD_SIZE="2", OMPI_COMM_WORLD_RANK="1", OMPI_COMM_WORLD_LOCAL_RANK="1")
MPIRUN = MPIRUN_5 | dict(OMPI_MCA_orte_hnp_uri="1.0;tcp://127.0.0.1:1")


def joined(monkeypatch, environment, **flags):
    monkeypatch.setattr(os, "environ", environment)
    options = Cluster(**flags).options()
    return options and (options["cluster_detection_method"], options["num_processes"], options["process_id"])


@pytest.mark.parametrize(
    ("environment", "flags", "expected"),
    [
        ({}, {}, {}),
        (dict(SLURM_NTASKS="4", SLURM_PROCID="0"), {}, {}),  # A batch script, outside srun.
        (dict(SLURM_STEP_NUM_TASKS="1", SLURM_PROCID="0"), {}, {}),
        (SRUN, {}, ("slurm", 4, 3)),
        (SRUN, dict(hosts=1), {}),
        (SRUN | dict(SLURM_PTY_PORT="1"), {}, {}),
        (MPIRUN_5, dict(coordinator="127.0.0.1:1"), ("deactivate", 2, 1)),
        (SRUN | MPIRUN, {}, ("ompi", 2, 1)),
        (SRUN, dict(hosts=2, host=0, coordinator="127.0.0.1:1"), ("deactivate", 2, 0)),
    ],
)
def test_the_launcher_is_detected(monkeypatch, environment, flags, expected):
    assert joined(monkeypatch, environment, **flags) == expected


@pytest.mark.parametrize(("workers", "expected"), [("a,b,c", ("gketpu", 3, 0)), ("a", {})])
def test_a_tpu_slice_is_detected(monkeypatch, workers, expected):
    monkeypatch.setattr(cloud_tpu_cluster, "running_in_cloud_tpu_vm", True)
    monkeypatch.setattr(cloud_tpu_cluster, "get_metadata", lambda key: ("", 404))
    assert joined(monkeypatch, dict(TPU_WORKER_HOSTNAMES=workers, TPU_WORKER_ID="0")) == expected


@pytest.mark.parametrize(
    ("environment", "flags", "message"),
    [
        ({}, dict(hosts=2), "all of --hosts, --host and --coordinator"),
        ({}, dict(hosts=2, host=2, coordinator="127.0.0.1:1"), "from 0 to 1"),
        ({}, dict(hosts=2, host=0, coordinator="127.0.0.1"), "ADDRESS:PORT"),
        (MPIRUN_5, {}, "Give --coordinator"),
        (SRUN, dict(hosts=2), "host 3 of 4"),
    ],
)
def test_flags_that_cannot_work_are_named(monkeypatch, environment, flags, message):
    with pytest.raises(UserError, match=message):
        joined(monkeypatch, environment, **flags)


def test_a_coordinator_on_loopback_listens_nowhere_else():
    assert Cluster(hosts=2, host=0, coordinator="127.0.0.1:9").options()["coordinator_bind_address"] == "127.0.0.1:9"


@pytest.mark.parametrize(
    ("environment", "gpus"),
    [
        (dict(CUDA_VISIBLE_DEVICES="0,1,2,3"), [3]),
        (dict(CUDA_VISIBLE_DEVICES="0", SLURM_GPUS_PER_TASK="1"), [0]),
        (dict(CUDA_VISIBLE_DEVICES="0,1", SLURM_GPUS_PER_TASK="2"), [0, 1]),
        (dict(CUDA_VISIBLE_DEVICES="0,1,2,3", JAX_LOCAL_DEVICE_IDS="1,2"), [1, 2]),
    ],
)
def test_each_task_takes_its_own_gpus_in_one_run_and_in_a_sweep(monkeypatch, environment, gpus):
    monkeypatch.setattr(os, "environ", SRUN | environment)
    monkeypatch.setattr(jax.config, "update", (updates := {}).__setitem__)
    assert Cluster().options()["local_device_ids"] == gpus
    assert Cluster(hosts=1).join() == 1
    assert updates["jax_cuda_visible_devices"] == ",".join(map(str, gpus))


@pytest.mark.skipif(sys.platform != "linux", reason="Needs /proc.")
def test_srun_from_a_slurm_terminal_is_still_a_cluster(monkeypatch):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as task:
        assert joined(monkeypatch, SRUN | dict(SLURM_PTY_PORT="1", SLURM_TASK_PID=str(task.pid))) == ("slurm", 4, 3)


@pytest.mark.parametrize(("workers", "expected"), [("a,b", ("gketpu", 2, 0)), ("a", {})])
def test_the_metadata_server_is_not_asked_against_the_users_wish(monkeypatch, workers, expected):
    monkeypatch.setattr(cloud_tpu_cluster, "running_in_cloud_tpu_vm", True)
    monkeypatch.setattr(cloud_tpu_cluster, "get_metadata", pytest.fail)
    environment = dict(TPU_WORKER_HOSTNAMES=workers, TPU_WORKER_ID="0", TPU_SKIP_MDS_QUERY="1")
    assert joined(monkeypatch, environment) == expected
    assert len(environment) == 3


@pytest.mark.parametrize("hosts", [1, 2])
def test_several_hosts_keep_no_compiled_programs(monkeypatch, hosts):
    monkeypatch.setattr(Cluster, "join", lambda _: hosts)
    monkeypatch.setattr(runtime.jax, "config", SimpleNamespace(update={}.__setitem__, values=defaultdict(lambda: None)))
    monkeypatch.setattr(runtime, "keep_compiled_programs", (folders := []).append)
    runtime.set_up(cluster=Cluster())
    assert len(folders) == (hosts == 1)
