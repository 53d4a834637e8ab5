"""What a run remembers of the code that it was trained with. `training.probes` takes the fingerprints."""

from typing import Any, NamedTuple

import numpy as np

# Of an output's length. A model may compute in bfloat16, whose rounding differs between releases of XLA.
_TOLERANCES = {"method": 2e-3, "optimizer": 2e-3, "model": 2e-2}


class Fingerprint(NamedTuple):
    """The method, and any model and optimizer that the user passed, by what they compute and not by their text."""

    libraries: str  # The versions that a trace depends on.
    shapes: dict[str, Any]  # Of the probes' inputs.
    traces: dict[str, str]  # A hash of each part's operations and constants, which any change to them alters.
    outputs: dict[str, list[list[float]]]  # The length and a projection of what the user's parts make of a probe.

    def changed_parts(self, other: "Fingerprint") -> list[str]:
        """Goes by the traces. Other libraries trace the same code differently, so between those it goes by outputs."""
        differing = [part for part in self.traces if other.traces.get(part, self.traces[part]) != self.traces[part]]
        if self.libraries == other.libraries:
            return differing
        return [part for part in differing if not _are_close(part, self.outputs.get(part), other.outputs.get(part))]


def _are_close(part: str, ours: list[list[float]] | None, theirs: list[list[float]] | None) -> bool:
    if not (ours and theirs):  # A built-in method has none: this package's tests hold it to its results.
        return True
    limits = _TOLERANCES[part] * np.array(ours)[:, :1]
    return len(ours) == len(theirs) and bool((np.abs(np.subtract(ours, theirs)) <= limits).all())
