"""Mean Teacher (Tarvainen and Valpola 2017, arXiv:1703.01780): the Pi-model, taught by the EMA weights."""

import dataclasses
from typing import ClassVar

import jax

from mixmatch_jax.methods.base import Networks, Output
from mixmatch_jax.methods.pi_model import PiModel
from mixmatch_jax.settings import setting


@dataclasses.dataclass(frozen=True)
class MeanTeacher(PiModel):
    """`PiModel.loss`, with the target from the EMA teacher: the consistency cost J of the paper's section 2."""

    recipes: ClassVar = {
        "cifar10": dict(weight_decay=0.2),
        "svhn": dict(unlabeled_weight=150, weight_decay=0.02),
        "svhn_extra": dict(unlabeled_weight=180),
    }

    unlabeled_weight: float = setting(50.0, "The weight of the consistency loss.", at_least=0)

    def teach(self, networks: Networks, passes: jax.Array) -> Output:
        return networks.ema(passes)
