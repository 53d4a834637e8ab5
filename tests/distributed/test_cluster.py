import os

import pytest
from jax._src.clusters import cloud_tpu_cluster

from mixmatch_jax import Cluster, UserError

SRUN = dict(SLURM_STEP_NUM_TASKS="4", SLURM_PROCID="3")
MPIRUN = dict(OMPI_COMM_WORLD_SIZE="2", OMPI_COMM_WORLD_RANK="1")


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
        (SRUN, dict(hosts=2), "host 3 of 4"),
    ],
)
def test_flags_that_cannot_work_are_named(monkeypatch, environment, flags, message):
    with pytest.raises(UserError, match=message):
        joined(monkeypatch, environment, **flags)


def test_a_coordinator_on_loopback_listens_nowhere_else():
    assert Cluster(hosts=2, host=0, coordinator="127.0.0.1:9").options()["coordinator_bind_address"] == "127.0.0.1:9"
