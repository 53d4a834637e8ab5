"""Joins the processes of one run through `jax.distributed`."""

import dataclasses
import os
from typing import Any

import jax

from mixmatch_jax.distributed.launchers import Launch, launched_by_command, launched_on_tpu, metadata_skipped_if_asked
from mixmatch_jax.errors import UserError
from mixmatch_jax.settings import check_settings, setting

_LOOPBACK = ("localhost:", "127.", "[::1]:")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cluster:
    """How to find the other processes. Under Cloud TPU, `srun` and `mpirun`, the defaults do."""

    hosts: int = setting(0, "How many processes share the run. 0 asks the launcher, if any.", at_least=0)
    host: int = setting(-1, "This process's number, from 0. -1 asks the launcher.", at_least=-1)
    coordinator: str = setting("", "ADDRESS:PORT, at which host 0 listens for the others.")
    host_timeout: int = setting(60, "Seconds of silence after which a host counts as lost.", at_least=2)

    def __post_init__(self) -> None:
        check_settings(self)

    def join(self) -> int:
        """Returns the number of hosts. With one, no socket is opened."""
        if jax.distributed.is_initialized():
            return jax.process_count()
        if not (options := self.options()):
            if (launch := launched_by_command()) and launch.gpus:  # Or every task of a sweep would take the first.
                for platform in ("cuda", "rocm"):
                    jax.config.update(f"jax_{platform}_visible_devices", ",".join(map(str, launch.gpus)))
            return 1
        jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
        try:
            with metadata_skipped_if_asked():
                jax.distributed.initialize(**options)
        except ValueError as error:
            raise UserError(f"Cannot join the other hosts: {error} Give --coordinator ADDRESS:PORT.") from None
        return int(options["num_processes"])

    def options(self) -> dict[str, Any]:
        """Returns the arguments of `jax.distributed.initialize`, or none for a process on its own."""
        if self.hosts == 1:
            return {}
        by_flags = (
            Launch(hosts=self.hosts, rank=self.host) if self.hosts and self.host >= 0 and self.coordinator else None
        )
        launcher, count, rank, gpus = by_flags or launched_by_command() or launched_on_tpu() or Launch()
        if count == 1:
            if self.hosts or self.host >= 0 or self.coordinator:
                raise UserError("Without srun, mpirun or a TPU pod, give all of --hosts, --host and --coordinator.")
            return {}
        if self.hosts not in (0, count) or self.host not in (-1, rank):
            raise UserError(f"The launcher made this host {rank} of {count}. Leave out --hosts and --host.")
        if rank >= count:
            raise UserError(f"--host must be from 0 to {count - 1}, not {rank}.")
        if self.coordinator and not self.coordinator.rpartition(":")[2].isdecimal():
            raise UserError(f"--coordinator must be ADDRESS:PORT, not {self.coordinator!r}.")
        if launcher == "deactivate" and not (self.coordinator or os.environ.get("JAX_COORDINATOR_ADDRESS")):
            raise UserError("This mpirun does not say where host 0 is. Give --coordinator ADDRESS:PORT.")
        return {
            "coordinator_address": self.coordinator or None,
            # JAX would otherwise listen on every interface.
            "coordinator_bind_address": self.coordinator if self.coordinator.startswith(_LOOPBACK) else None,
            "num_processes": count,
            "process_id": rank,
            "local_device_ids": gpus,
            "cluster_detection_method": launcher,
            "heartbeat_timeout_seconds": self.host_timeout,
            "shutdown_timeout_seconds": self.host_timeout,
        }
