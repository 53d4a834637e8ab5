"""Whether a table to predict on is plainly unlike the one that was trained on."""

import numpy as np
import pandas as pd

from mixmatch_jax.tabular.features.encoding import Encoding, magnitudes
from mixmatch_jax.tabular.features.frames import as_numbers

_ENOUGH = 10  # Distinct numbers, or rows of categories.
_FACTOR, _FACTOR_FOR_A_FEW = 3, 20
_FARTHEST_MEDIAN = 10  # Standard deviations


def columns_out_of_place(encoding: Encoding, frame: pd.DataFrame) -> dict[str, str]:
    """Says, by name, which columns are in other units or hold mostly unseen categories."""
    if not len(frame):
        return {}
    values, found = as_numbers(frame, encoding.numbers), {}
    (typical,), distinct = magnitudes(values, [0.5])
    centers, spreads = (np.array(each[len(encoding.derived) :]) for each in (encoding.centers, encoding.spreads))
    small, large = np.reshape(encoding.magnitudes or [[0, np.inf]] * len(centers), (-1, 2)).T
    far = (np.abs(values - centers) > _FARTHEST_MEDIAN * spreads).sum(0) > np.isfinite(values).sum(0) / 2
    is_used = (values != 0).sum(0) > len(values) / 2  # The few values of a sparse column say little.
    by_a_little = is_used & ((typical > _FACTOR * large) | (typical < small / _FACTOR))
    is_huge, is_tiny = typical > _FACTOR_FOR_A_FEW * large, typical < small / _FACTOR_FOR_A_FEW
    among_many = far | (large > 0) & (by_a_little | is_huge)
    among_a_few = far & is_huge | is_used & is_tiny & (distinct > 2)
    for place in np.flatnonzero(np.where(distinct >= _ENOUGH, among_many, among_a_few)):
        found[encoding.numbers[place]] = (
            f"seems to be in other units: its values are about {typical[place]:.3g} in size, but in training they "
            f"had a mean of {centers[place]:.3g} and a deviation of {spreads[place]:.3g}"
        )
    for name, share in encoding.rare_shares.items():
        unseen = encoding.codes(name, frame[name]) == 0
        if len(unseen) >= _ENOUGH and unseen.mean() > 0.5 + share:
            found[name] = (
                f"has unseen categories in {unseen.mean():.0%} of rows, such as {frame[name][unseen].iloc[0]!r}"
            )
    return found
