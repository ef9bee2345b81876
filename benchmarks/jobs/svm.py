"""Support vector machines: linear fits, and an RBF kernel's fit, prediction and cross-validation."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit
from sklearn.model_selection import KFold

from benchmarks import svm_contenders as fits
from benchmarks import svm_problem
from benchmarks.job import Contender, Job, ladder
from benchmarks.path_contenders import peer
from benchmarks.svm_problem import Expansion, SVMProblem
from benchmarks.synthetic import correlated_columns, planted_scores, scaled_rows, tf_idf, two_classes

RBF_COLUMNS = 20
N_FOLDS = 5
CV_TOLERANCES = ladder(0, -3)[1:]  # A rung takes seconds, and the first is too loose.


def dense_data(rng: np.random.Generator, scale: float, C: float = 1.0) -> SVMProblem:
    X = correlated_columns(rng, scaled_rows(200_000, scale), 50)
    return SVMProblem(X, 2 * two_classes(rng, X) - 1, C)


def sparse_data(rng: np.random.Generator, scale: float) -> SVMProblem:
    X = tf_idf(rng, scaled_rows(200_000, scale), 100_000)
    return SVMProblem(X, 2 * two_classes(rng, X) - 1, C=1.0)


def rbf_data(rng: np.random.Generator, scale: float) -> SVMProblem:
    """The log odds are a slope, an interaction and a wave, each along its own random direction."""
    n_rows = scaled_rows(20_000, scale)
    X = correlated_columns(rng, 6 * n_rows, RBF_COLUMNS)  # One draw, so that new rows share its factors.
    slope, first, second, wave = (planted_scores(rng, X, sd=1.0) for _ in range(4))
    scores = slope + first * second + np.sin(2 * wave)
    y = 2 * rng.binomial(1, expit(5 * (scores - np.median(scores)) / scores.std())) - 1
    return SVMProblem(X[:n_rows], y[:n_rows], C=1.0, gamma=1 / RBF_COLUMNS, new_rows=X[n_rows:])


def cv_data(rng: np.random.Generator, scale: float) -> SVMProblem:
    problem = rbf_data(rng, scale / 5)
    folds = list(KFold(N_FOLDS).split(problem.y))  # The rows are in random order already.
    return replace(problem, C=2.0 ** np.arange(-4, 11), folds=folds)


linear_job = partial(Job, reference=svm_problem.linear_optima, gap=svm_problem.linear_gap)

JOBS = (
    linear_job(
        "svm_dense",
        "linear SVM, 2e5 x 50, C = 1, no intercept",
        dense_data,
        [
            *fits.minrisk_linear(speedup=1),
            peer("sklearn-sgd", fits.sklearn_averaged_epoch, ladder(-2, -4)),  # Its ladder is the step.
        ],
        max_gap=1e-3,
    ),
    linear_job(
        "svm_dense_tight",
        "linear SVM, 2e5 x 50, C = 0.01, no intercept",
        partial(dense_data, C=0.01),
        [
            *fits.minrisk_linear(speedup=8),
            peer("snapml", fits.snapml, ladder(-5, -9)),
            peer("rehline", fits.rehline, ladder(-4, -7)),
        ],
    ),
    linear_job(
        "svm_sparse",
        "linear SVM, 2e5 x 1e5 tf-idf, C = 1, no intercept",
        sparse_data,
        [
            *fits.minrisk_linear(speedup=3),
            peer("snapml", fits.snapml, ladder(-3, -6)),
            peer("liblinear", fits.liblinear, ladder(0, -3)),
        ],
        max_gap=1e-3,
    ),
    Job(
        "svm_rbf",
        "RBF SVM, 2e4 x 20, C = 1, gamma 1/20",
        rbf_data,
        [*fits.minrisk(2, fits.minrisk_fit, Expansion.of), peer("intel", fits.intel_fit, ladder(0, -4))],
        reference=svm_problem.kernel_optimum,
        gap=svm_problem.kernel_gap,
        max_gap=1e-3,
    ),
    Job(
        "svm_predict",
        "decision values of that RBF SVM for 1e5 new rows",
        rbf_data,
        [
            *fits.minrisk(2, fits.minrisk_predict, np.asarray),
            Contender("intel", fits.intel_predict, tolerances=ladder(-3, -5)),
        ],
        reference=svm_problem.exact_scores,
        gap=svm_problem.worst_score_error,
        max_gap=1e-2,
    ),
    Job(
        "svm_cv",
        "RBF SVM, 4,000 x 20, 5 folds, 15 values of C from 2^-4 to 2^10, then the final fit",
        cv_data,
        [
            *fits.minrisk(5, fits.minrisk_fit, lambda model: model.path_.cv_loss),
            peer("intel", fits.intel_curve, CV_TOLERANCES),
            peer("sklearn-precomputed", svm_problem.libsvm_curve, CV_TOLERANCES),
        ],
        reference=svm_problem.libsvm_curve,
        gap=svm_problem.worst_curve_gap,
        max_gap=1e-2,
        measures_memory=False,  # The peers work in other processes.
    ),
)
