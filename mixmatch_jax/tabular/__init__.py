"""mixup and MixMatch for tables and time series, as scikit-learn estimators. It needs the `tabular` extra."""

import importlib.util

from mixmatch_jax.errors import UserError

if not all(map(importlib.util.find_spec, ("narwhals", "pandas", "pyarrow"))):
    raise UserError(
        'Tables need narwhals, pandas and pyarrow. In the mixmatch_jax folder, run: pip install ".[tabular]"'
    )

from mixmatch_jax.tabular.estimators import MixMatchClassifier, MixupClassifier, MixupRegressor
from mixmatch_jax.tabular.folds import PurgedWalkForward
from mixmatch_jax.tabular.model import TableModel

__all__ = ["MixMatchClassifier", "MixupClassifier", "MixupRegressor", "PurgedWalkForward", "TableModel"]
