import math

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from echostudy import StudyError, stats


@pytest.fixture(scope="module")
def labels_and_logits():
    rng = np.random.default_rng(0)
    logits = rng.normal(-1, 1.5, 4000)
    return rng.random(4000) < expit(logits), logits


def test_fit_matches_scikit_learn_at_any_score_scale(labels_and_logits):
    abnormal, logits = labels_and_logits
    noise = np.random.default_rng(1).normal(size=4000)
    features = np.column_stack([logits, noise])
    expected = LogisticRegression(alpha=0).fit(features, abnormal).predict_proba(features)[:, 1]
    scores = 1e4 * logits + 1e6, 1e-4 * noise
    np.testing.assert_allclose(
        stats.fit_logistic(abnormal, *scores).probability(*scores), expected, atol=0.005
    )


def test_perfect_separation_and_constant_scores_have_finite_fits():
    abnormal, score = [0, 0, 0, 1, 1, 1], [1, 2, 3, 4, 5, 6]
    probability = stats.fit_logistic(abnormal, score).probability(score)
    assert 0.05 < probability[0] < 0.5 < probability[-1] < 0.95
    assert math.isnan(stats.calibration(abnormal, probability).slope.estimate)
    assert stats.fit_logistic(abnormal, [0.1] * 6).probability([7]) == pytest.approx(0.5)


def test_calibration_recovers_simulated_slope_and_intercept(labels_and_logits):
    abnormal, logits = labels_and_logits
    overconfident, too_low = (
        stats.calibration(abnormal, expit(biased_logits)) for biased_logits in (2 * logits, logits - 1)
    )
    assert overconfident.slope.low < 0.5 < overconfident.slope.high < 0.6
    assert 0.8 < too_low.intercept.low < 1 < too_low.intercept.high
    assert too_low.brier == pytest.approx(np.mean((expit(logits - 1) - abnormal) ** 2))


def test_duplicate_rows_of_a_patient_do_not_narrow_the_intervals(labels_and_logits):
    abnormal, logits = labels_and_logits
    copies = (np.tile(column, 3) for column in (abnormal, expit(logits), np.arange(4000)))
    assert stats.calibration(*copies).columns() == pytest.approx(
        stats.calibration(abnormal, expit(logits)).columns(), abs=1e-4
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("outlier_logit", [2, 25])
def test_slope_interval_matches_logit_even_if_a_fitted_probability_rounds_to_one(outlier_logit):
    rng = np.random.default_rng(0)
    logits, patients = np.append(rng.normal(0, 0.3, 59), outlier_logit), np.arange(60) // 2
    abnormal = rng.random(60) < expit(5 * logits)
    model = sm.Logit(abnormal, sm.add_constant(logits))
    expected = model.fit(disp=False, cov_type="cluster", cov_kwds={"groups": patients}).conf_int()[-1]
    slope = stats.calibration(abnormal, expit(logits), patients).slope
    assert [slope.low, slope.high] == pytest.approx(expected, rel=1e-6)


def test_net_benefit_matches_a_worked_example():
    benefit = stats.net_benefit([1, 1, 0, 0, 0], [0.9, 0.2, 0.5, 0.2, 0.1], [0, 0.2, 0.5, 0.95])
    assert benefit == pytest.approx([2 / 5, (2 - 2 / 4) / 5, 0, 0])


def test_invalid_probabilities_thresholds_and_score_counts_are_rejected():
    with pytest.raises(StudyError, match="fit_logistic"):
        stats.calibration([0, 1], [-1, 2])
    with pytest.raises(StudyError, match="`thresholds` must be"):
        stats.net_benefit([0, 1], [0, 1], [1])
    with pytest.raises(StudyError, match="fitted on 1 scores, not 2"):
        stats.fit_logistic([0, 1, 0, 1], [1, 2, 3, 4]).probability([1], [2])
