"""Platt scaling of scores, and the calibration and net benefit of the resulting probabilities."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from echostudy.errors import StudyError
from echostudy.stats.records import Z_CRITICAL, Interval
from echostudy.stats.validation import (
    encode_patients,
    to_float_array,
    validate_labels_and_scores,
    validate_lengths,
)


@dataclass(frozen=True)
class Logistic:
    """A fitted logistic model: log odds of abnormal = intercept + the sum of each slope times its score."""

    intercept: float
    slopes: tuple[float, ...]

    def probability(self, *scores: ArrayLike) -> np.ndarray:
        """Predict the probability of abnormal, (rows,), from scores of shape (rows,) in the order of the fit.

        Raises:
            StudyError: If a score is invalid, or the number of scores differs from the fit.
        """
        if len(scores) != len(self.slopes):
            raise StudyError(f"This model was fitted on {len(self.slopes)} scores, not {len(scores)}.")
        columns = {name: to_float_array(name, score) for name, score in _name_scores(scores).items()}
        validate_lengths(**columns)
        return expit(self.intercept + np.column_stack(list(columns.values())) @ self.slopes)


@dataclass(frozen=True)
class Calibration:
    """Ideal probabilities have slope 1 and intercept 0. An intercept above 0 means that they are too low."""

    slope: Interval
    intercept: Interval
    brier: float

    def columns(self) -> dict[str, float]:
        """Return the fields as table columns."""
        return self.slope.columns("slope") | self.intercept.columns("intercept") | {"brier": self.brier}


def fit_logistic(abnormal: ArrayLike, *scores: ArrayLike) -> Logistic:
    """Fit Platt scaling to one or more scores (Advances in Large Margin Classifiers, 1999).

    The targets are smoothed, so the fit is finite even with perfect separation.

    Args:
        abnormal: Labels, (rows,).
        *scores: Predictors, each (rows,). A constant one gets a slope of 0.

    Raises:
        StudyError: If there is no score, an argument is invalid, or a class is absent.
    """
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    if not scores:
        raise StudyError("`fit_logistic` needs at least one score.")
    labels, *columns = validate_labels_and_scores(abnormal, min_class_size=1, **_name_scores(scores))
    event_count, features = labels.sum(), np.column_stack(columns)
    targets = np.where(labels, (event_count + 1) / (event_count + 2), 1 / (len(labels) - event_count + 2))
    mean, scale = features.mean(axis=0), np.where(np.ptp(features, axis=0) > 0, features.std(axis=0), np.inf)
    is_varying = np.isfinite(scale)
    design = np.column_stack([np.ones(len(features)), ((features - mean) / scale)[:, is_varying]])
    intercept, *coefficients = GLM(targets, design, Binomial()).fit().params
    slopes = np.zeros(len(columns))
    slopes[is_varying] = coefficients / scale[is_varying]
    return Logistic(float(intercept - slopes @ mean), tuple(slopes.tolist()))


def calibration(
    abnormal: ArrayLike, probability: ArrayLike, patients: ArrayLike | None = None
) -> Calibration:
    """Estimate the calibration slope and intercept (Van Calster et al., BMC Med 2019;17:230) and Brier score.

    Args:
        abnormal: Labels, (rows,).
        probability: Predicted probability of abnormal, (rows,).
        patients: Cluster of each row, for the standard errors. By default each row is its own patient.

    Returns:
        The intercept is fitted with the slope fixed at 1. The slope is NaN if it has no finite estimate,
        that is, if the probabilities are constant or separate the classes perfectly.

    Raises:
        StudyError: If an argument is invalid, or a class is absent.
    """
    from sklearn.metrics import brier_score_loss

    labels, probabilities = _validate_probabilities(abnormal, probability)
    clusters = encode_patients(patients, labels, min_patients=2)
    logits, ones = logit(np.clip(probabilities, 1e-12, 1 - 1e-12)), np.ones((len(probabilities), 1))
    classes_overlap = (
        logits[labels].min() < logits[~labels].max() and logits[~labels].min() < logits[labels].max()
    )
    slope = Interval(math.nan, math.nan, math.nan)
    if classes_overlap:
        slope = _estimate_last_coefficient(labels, np.column_stack([ones, logits - logits.mean()]), clusters)
    return Calibration(
        slope,
        _estimate_last_coefficient(labels, ones, clusters, logits),
        brier_score_loss(labels, probabilities),
    )


def net_benefit(abnormal: ArrayLike, probability: ArrayLike, thresholds: ArrayLike) -> np.ndarray:
    """Compute the decision curve of Vickers and Elkin (Med Decis Making 2006;26:565).

    Args:
        abnormal: Labels, (rows,).
        probability: Predicted probability of abnormal, (rows,). All ones gives the treat-all curve.
        thresholds: Probabilities in [0, 1), (thresholds,). `probability >= threshold` is positive.

    Returns:
        True positives minus false positives weighted by the threshold's odds, per row, (thresholds,).

    Raises:
        StudyError: If an argument is invalid, or a class is absent.
    """
    labels, probabilities = _validate_probabilities(abnormal, probability)
    threshold_values = to_float_array("thresholds", thresholds)
    if threshold_values.min() < 0 or threshold_values.max() >= 1:
        raise StudyError("`thresholds` must be probabilities in [0, 1).")
    true_positives, false_positives = (
        len(class_probabilities) - np.sort(class_probabilities).searchsorted(threshold_values)
        for class_probabilities in (probabilities[labels], probabilities[~labels])
    )
    return (true_positives - false_positives * threshold_values / (1 - threshold_values)) / len(labels)


def _name_scores(scores: tuple[ArrayLike, ...]) -> dict[str, ArrayLike]:
    return {f"score {index}": score for index, score in enumerate(scores, 1)}


def _validate_probabilities(abnormal: ArrayLike, probability: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    labels, probabilities = validate_labels_and_scores(abnormal, probability=probability)
    if probabilities.min() < 0 or probabilities.max() > 1:
        raise StudyError(
            "`probability` must be in [0, 1]. Convert scores to probabilities with `fit_logistic`."
        )
    return labels, probabilities


def _estimate_last_coefficient(
    labels: np.ndarray, design: np.ndarray, clusters: np.ndarray, offset: np.ndarray | None = None
) -> Interval:
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM
    from statsmodels.stats.sandwich_covariance import cov_cluster

    model = GLM(labels.astype(float), design, Binomial(), offset=offset)
    result = model.fit()
    # `fit(cov_type="cluster")` uses the observed Hessian, which is NaN if a fitted probability rounds to 0 or 1.
    # With the logit link, the expected Hessian is equal to it.
    inverse_hessian = np.linalg.pinv(model.hessian(result.params, observed=False))
    covariance = cov_cluster((design * result.resid_response[:, None], inverse_hessian), clusters)
    estimate, margin = float(result.params[-1]), Z_CRITICAL * math.sqrt(covariance[-1, -1])
    return Interval(estimate, estimate - margin, estimate + margin)
