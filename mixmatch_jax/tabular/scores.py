"""Scores of predictions on unmixed rows, and intervals for the difference between two models."""

import numpy as np
import pandas as pd
from scipy import stats

FEWEST_BLOCKS = 5
MOST_BLOCKS = 40
_LEAST_PROBABILITY = 1e-6  # A class that a fold never trained on would otherwise cost infinitely much.
_CALIBRATION_BINS = 10


def row_losses(targets: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Returns the log-loss of `[rows, classes]` probabilities, or the squared error of `[rows]` numbers."""
    if predictions.ndim == 1:
        return np.square(predictions - targets)
    return -np.log(np.maximum(predictions[np.arange(len(targets)), targets], _LEAST_PROBABILITY))


def score(targets: np.ndarray, predictions: np.ndarray, folds: np.ndarray) -> dict[str, float]:
    """The first score is the loss. Ranks are taken within each fold, since each has a model of its own."""
    loss = float(row_losses(targets, predictions).mean())
    ranking = _rank_correlation if predictions.ndim == 1 else _auc
    by_fold = np.array(
        [(ranking(targets[rows], predictions[rows]), rows.sum()) for rows in folds == np.unique(folds)[:, None]]
    )
    by_fold = by_fold[~np.isnan(by_fold[:, 0])]
    ranked = float(np.average(by_fold[:, 0], weights=by_fold[:, 1])) if len(by_fold) else np.nan
    if predictions.ndim == 1:
        return {"RMSE": loss**0.5, "MAE": float(np.abs(predictions - targets).mean()), "rank correlation": ranked}
    right, confidence = predictions.argmax(1) == targets, predictions.max(1)
    gaps = np.bincount(np.ceil(confidence * _CALIBRATION_BINS).astype(int), right - confidence)
    calibration = float(np.abs(gaps).sum() / len(targets))
    return {"log-loss": loss, "accuracy": float(right.mean()), "AUC": ranked, "calibration error": calibration}


def scores_without_each_block(
    targets: np.ndarray, predictions: np.ndarray, folds: np.ndarray, blocks: np.ndarray
) -> np.ndarray:
    """Returns `[blocks, scores]`, for the jackknife. With too few blocks it is empty."""
    kept = (blocks != block for block in np.unique(blocks)) if len(np.unique(blocks)) >= FEWEST_BLOCKS else ()
    return np.array([list(score(targets[rows], predictions[rows], folds[rows]).values()) for rows in kept])


def rank_correlation_by_date(targets: np.ndarray, predictions: np.ndarray, dates: np.ndarray) -> np.ndarray:
    """Returns Spearman's correlation within each date, in order. It is NaN where all the targets are the same.

    Classes count by their order, and a prediction by its expected class.
    """
    values = predictions if predictions.ndim == 1 else predictions @ np.arange(predictions.shape[1])
    ranks = pd.DataFrame({"actual": targets, "predicted": values}).groupby(dates).rank()
    ranks -= ranks.groupby(dates).transform("mean")
    both, actual, predicted = (
        np.square(ranks).assign(both=ranks.prod(axis=1)).groupby(dates).sum().to_numpy().T[[2, 0, 1]]
    )
    return np.where(actual > 0, both / np.maximum(np.sqrt(actual * predicted), 1e-9), np.nan)


def margins(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Returns half the width of the 95% interval of each difference, from two `scores_without_each_block`."""
    count = len(ours)
    return stats.t.ppf(0.975, count - 1) * np.sqrt((count - 1) * np.var(ours - theirs, axis=0))


def _auc(targets: np.ndarray, probabilities: np.ndarray) -> float:
    """Each class that occurs against the rest, averaged."""
    present, counts = np.unique(targets, return_counts=True)
    if len(present) < 2:
        return np.nan
    if probabilities.shape[1] == 2:
        present, counts = present[1:], counts[1:]
    rank_sums = (stats.rankdata(probabilities[:, present], axis=0) * (targets[:, None] == present)).sum(0)
    return float(np.mean((rank_sums - counts * (counts + 1) / 2) / (counts * (len(targets) - counts))))


def _rank_correlation(targets: np.ndarray, predictions: np.ndarray) -> float:
    return float(stats.spearmanr(targets, predictions).statistic) if np.ptp(predictions) and np.ptp(targets) else 0.0
