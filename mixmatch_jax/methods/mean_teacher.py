"""Mean Teacher (Tarvainen and Valpola 2017, arXiv:1703.01780): the Pi-model, taught by the averaged weights."""

import dataclasses

import jax

from mixmatch_jax.methods.base import Networks, Output
from mixmatch_jax.methods.pi_model import PiModel
from mixmatch_jax.settings import setting


@dataclasses.dataclass(frozen=True)
class MeanTeacher(PiModel):
    unlabeled_weight: float = setting(50.0, "The weight of the consistency loss.", at_least=0)

    def teach(self, networks: Networks, passes: jax.Array) -> Output:
        return networks.ema(passes)
