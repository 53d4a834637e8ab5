"""What `srun`, `mpirun` and Cloud TPU tell a process about its place among the others."""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

# Open MPI comes first: inside a Slurm job, its processes also inherit Slurm's variables.
_COUNT_RANK_AND_LOCAL_RANK = {
    "ompi": ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"),
    "slurm": ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID"),
}
_MULTISLICE = ("MEGASCALE_NUM_SLICES", "MEGASCALE_SLICE_ID", "MEGASCALE_COORDINATOR_ADDRESS")


class Launch(NamedTuple):
    """One process's place."""

    launcher: str = "deactivate"  # JAX's name for the one that knows the coordinator. This name means none.
    hosts: int = 1
    rank: int = 0
    gpus: list[int] | None = None  # Those to take, as this process numbers them. None is all that it sees.


def launched_by_command() -> Launch | None:
    """Reads the variables of `mpirun` and `srun`."""
    for launcher, (count, rank, local_rank) in _COUNT_RANK_AND_LOCAL_RANK.items():
        if count not in os.environ or rank not in os.environ or (launcher == "slurm" and _is_slurm_terminal()):
            continue
        if launcher == "ompi" and "OMPI_MCA_orte_hnp_uri" not in os.environ:
            launcher = "deactivate"  # Open MPI 5 names no coordinator, and JAX would want mpi4py to find one.
        tasks = int(os.environ[count])
        return Launch(launcher, tasks, int(os.environ[rank]), _own_gpus(local_rank) if tasks > 1 else None)
    return None


def launched_on_tpu() -> Launch | None:
    """Asks a TPU's environment or its metadata server. Off a TPU, it asks the network nothing."""
    from jax._src.clusters import GceTpuCluster, GkeTpuCluster  # JAX can count a slice's hosts nowhere else.

    with metadata_skipped_if_asked():
        pod = next((pod for pod in (GkeTpuCluster, GceTpuCluster) if pod.is_env_present()), None)
        if pod is None or (count := pod.get_process_count()) == 1:
            return None
        return Launch(pod.name, count, pod.get_process_id())


@contextlib.contextmanager
def metadata_skipped_if_asked() -> Iterator[None]:
    """Even under TPU_SKIP_MDS_QUERY, JAX asks the server for the multislice variables, unless they are set."""
    unset = [name for name in _MULTISLICE if name not in os.environ and "TPU_SKIP_MDS_QUERY" in os.environ]
    os.environ.update(dict.fromkeys(unset, ""))
    try:
        yield
    finally:
        for name in unset:
            del os.environ[name]


def _own_gpus(local_rank: str) -> list[int]:
    """A task that was given GPUs of its own numbers them from 0. Tasks that share a node's take one each."""
    if chosen := os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        return list(map(int, chosen.split(",")))
    place, visible = int(os.environ.get(local_rank, 0)), os.environ.get("CUDA_VISIBLE_DEVICES", "")
    count = len(visible.split(",")) if visible else place + 1
    has_its_own = local_rank == "SLURM_LOCALID" and visible and os.environ.get("SLURM_GPUS_PER_TASK") == str(count)
    return list(range(count)) if has_its_own else [place % count]


def _is_slurm_terminal() -> bool:
    """`srun --pty` gives one task a terminal. A further `srun` from there inherits its variable, but has pipes."""
    with contextlib.suppress(OSError, KeyError):
        if os.readlink(f"/proc/{os.environ['SLURM_TASK_PID']}/fd/0").startswith("pipe:"):
            return False
    return "SLURM_PTY_PORT" in os.environ
