"""Each method's loss in PyTorch, with the passes that its JAX version makes."""

from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional


class Step(Protocol):
    method: Any  # Its settings.
    state: dict[str, Tensor]

    def live(self, inputs: Tensor, track: bool = False) -> Tensor: ...
    def guess(self, inputs: Tensor, averaged: bool = False) -> Tensor: ...
    def mix(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]: ...
    def distort(self, inputs: Tensor) -> Tensor: ...
    def weight(self) -> Tensor: ...


def supervised(step: Step, labeled: Tensor, targets: Tensor, views: list[Tensor]) -> Tensor:
    return functional.cross_entropy(step.live(labeled, track=True), targets)


def mixup(step: Step, labeled: Tensor, targets: Tensor, views: list[Tensor]) -> Tensor:
    return supervised(step, *step.mix(labeled, targets), views)


def pi_model(step: Step, labeled: Tensor, targets: Tensor, views: list[Tensor], averaged: bool = False) -> Tensor:
    gap = functional.mse_loss(step.live(views[1]).softmax(1), step.guess(views[0], averaged))
    return supervised(step, labeled, targets, views) + step.weight() * gap


def mean_teacher(step: Step, labeled: Tensor, targets: Tensor, views: list[Tensor]) -> Tensor:
    return pi_model(step, labeled, targets, views, averaged=True)


def pseudo_label(step: Step, labeled: Tensor, targets: Tensor, views: list[Tensor]) -> Tensor:
    logits = step.live(views[0])
    confidence, guess = logits.detach().softmax(1).max(1)
    losses = functional.cross_entropy(logits, guess, reduction="none") * (confidence > step.method.threshold)
    return supervised(step, labeled, targets, views) + step.weight() * losses.mean()


def ssl_mixup(step: Step, labeled: Tensor, targets: Tensor, views: list[Tensor]) -> Tensor:
    inputs, guess = step.mix(views[0], step.guess(views[0]))
    return mixup(step, labeled, targets, views) + functional.cross_entropy(step.live(inputs), guess)


def ict(step: Step, labeled: Tensor, targets: Tensor, views: list[Tensor]) -> Tensor:
    inputs, guess = step.mix(views[0], step.guess(views[0], averaged=True))
    gap = functional.mse_loss(step.live(inputs).softmax(1), guess)
    return supervised(step, labeled, targets, views) + step.weight() * gap


def vat(step: Step, labeled: Tensor, targets: Tensor, views: list[Tensor]) -> Tensor:
    def unit(rows: Tensor) -> Tensor:
        return functional.normalize(rows.flatten(1)).view(rows.shape)

    logs = step.live(views[0]).log_softmax(1)
    teacher = logs.detach()
    probe = (step.method.probe * unit(torch.randn_like(views[0]))).requires_grad_()
    (direction,) = torch.autograd.grad(functional.cross_entropy(step.live(views[0] + probe), teacher.exp()), probe)
    student = step.live(views[0] + step.method.radius * unit(direction)).log_softmax(1)
    divergence, entropy = (student.exp() * (student - teacher)).sum(1).mean(), -(logs.exp() * logs).sum(1).mean()
    return supervised(step, labeled, targets, views) + step.weight() * divergence + step.method.entropy_weight * entropy


def mixmatch(step: Step, labeled: Tensor, targets: Tensor, views: list[Tensor]) -> Tensor:
    guess = functional.normalize(sum(map(step.guess, views)) ** (1 / step.method.temperature), p=1)
    inputs, targets = step.mix(torch.cat([labeled, *views]), torch.cat([targets, *[guess] * len(views)]))
    passes = interleave(inputs.split(size := len(labeled)))
    logits = interleave([step.live(rows, track=number == 0) for number, rows in enumerate(passes)])
    gap = functional.mse_loss(torch.cat(logits[1:]).softmax(1), targets[size:])
    return functional.cross_entropy(logits[0], targets[:size]) + step.weight() * gap


def fast_mixmatch(step: Step, labeled: Tensor, targets: Tensor, views: list[Tensor]) -> Tensor:
    offsets, size = step.state.setdefault("offsets", torch.zeros_like(targets[0])), len(labeled)
    aligned = functional.normalize(step.guess(views[0], averaged=True) * offsets.exp(), p=1)
    guess = functional.normalize(aligned ** (1 / step.method.temperature), p=1)
    offsets += step.method.alignment * len(offsets) * (targets.mean(0) - guess.mean(0))
    inputs, targets = step.mix(torch.cat([labeled, step.distort(views[1])]), torch.cat([targets, guess]))
    losses = functional.cross_entropy(step.live(inputs, track=True), targets, reduction="none")
    return losses[:size].mean() + step.weight() * losses[size:].mean()


def fixmatch(step: Step, labeled: Tensor, targets: Tensor, views: list[Tensor]) -> Tensor:
    loss, guess, strong = _one_pass(step, labeled, targets, views)
    confidence, label = guess.max(1)
    return loss + _trusted_loss(step, strong, label, confidence >= step.method.threshold)


def freematch(step: Step, labeled: Tensor, targets: Tensor, views: list[Tensor]) -> Tensor:
    def votes(probabilities: Tensor) -> Tensor:
        return functional.one_hot(probabilities.argmax(1), probabilities.shape[1]).float()

    def share_per_vote(prediction: Tensor, voted: Tensor) -> Tensor:
        return functional.normalize((voted > 0) * prediction / voted.clamp(min=1e-12), p=1, dim=0)

    loss, guess, strong = _one_pass(step, labeled, targets, views)
    confidence, label = guess.max(1)
    latest = torch.stack([confidence.mean().expand(guess.shape[1]), guess.mean(0), votes(guess).mean(0)])
    averages = step.state.setdefault("averages", torch.full_like(latest, 1 / guess.shape[1]))
    threshold, prediction, voted = averages.lerp_(latest, 1 - step.method.threshold_decay)
    threshold.clamp_(max=step.method.threshold_cap)
    trusted = confidence >= (threshold * prediction / prediction.max())[label]
    shares = share_per_vote(trusted.float() @ strong.softmax(1), trusted.float() @ votes(strong))
    fairness = trusted.any() * (share_per_vote(prediction, voted) * (shares + 1e-12).log()).sum()
    return loss + _trusted_loss(step, strong, label, trusted) + step.method.fairness_weight * fairness


def _one_pass(step: Step, labeled: Tensor, targets: Tensor, views: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the labelled loss, the weak view's probabilities and the strong view's logits."""
    logits = step.live(torch.cat([labeled, views[0], step.distort(views[1])]), track=True)
    weak, strong = logits[len(labeled) :].chunk(2)
    return functional.cross_entropy(logits[: len(labeled)], targets), weak.detach().softmax(1), strong


def _trusted_loss(step: Step, strong: Tensor, label: Tensor, trusted: Tensor) -> Tensor:
    return step.method.unlabeled_weight * (functional.cross_entropy(strong, label, reduction="none") * trusted).mean()


def interleave(batches: list[Tensor]) -> list[Tensor]:
    count, rows = len(batches), len(batches[0])
    sizes = [rows // count + (chunk >= count - rows % count) for chunk in range(count)]
    chunks = [list(batch.split(sizes)) for batch in batches]
    for i in range(1, count):
        chunks[0][i], chunks[i][i] = chunks[i][i], chunks[0][i]
    return [torch.cat(parts) for parts in chunks]


# Each with the number of unlabelled views that it takes.
LOSSES: dict[str, tuple[Callable[[Step, Tensor, Tensor, list[Tensor]], Tensor], int]] = {
    "supervised": (supervised, 0),
    "mixup": (mixup, 0),
    "pi_model": (pi_model, 2),
    "pseudo_label": (pseudo_label, 1),
    "ssl_mixup": (ssl_mixup, 1),
    "vat": (vat, 1),
    "mean_teacher": (mean_teacher, 2),
    "ict": (ict, 1),
    "mixmatch": (mixmatch, 2),
    "fast_mixmatch": (fast_mixmatch, 2),
    "fixmatch": (fixmatch, 2),
    "freematch": (freematch, 2),
}
