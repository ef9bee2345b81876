"""Linear models: single fits, predictions, streams, paths and cross-validation."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.utils import gen_batches

from benchmarks import glm_contenders, optimiser_contenders, path_contenders
from benchmarks.glm_problem import Solution, as_matrix
from benchmarks.path_contenders import glmstar_curve, glmstar_path, peer
from benchmarks.path_problem import lasso_problem
from benchmarks.residual_problem import intercept_first, with_ones
from benchmarks.sweep import scores
from benchmarks.sweep.tables import Posed
from benchmarks.sweep.task import Task, build, decades, fitting, predicting, serial

SKLEARN, INTEL = "sklearn.linear_model.", "sklearnex.linear_model."
REGRESSOR, CLASSIFIER = "minrisk.LinearRegressor", "minrisk.LinearClassifier"
OURS, ROUGH, PEERS = (*decades(-3, -7), 1e-10), (1e-2, 1e-3, 1e-4, 1e-5), decades(-3, -8)
LONG = {"max_iter": 100_000}
C = {"C": lambda problem: problem.C}
ALPHA = {"alpha": lambda problem: problem.alpha}
SUMMED = {"alpha": lambda problem: problem.alpha * len(problem.y)}
AS_GIVEN = {"standardize": False, "standard_errors": None}
GRID = {"alpha": lambda problem: problem.alphas, "cv": lambda problem: problem.folds, **AS_GIVEN}
BATCH_ROWS = 1000


def plain(loss: str, C: float = np.inf) -> Any:
    return lambda X, y: Posed(X, y, loss, 1 / (C * len(y)))


def lasso(loss: str, n_alphas: int = 1, n_folds: int = 0, down_to: float = 0.02) -> Any:
    def pose(X: Any, y: np.ndarray) -> Posed:
        alphas = lasso_problem(X, y, loss, max(n_alphas, 2), down_to).alphas[-n_alphas:]
        return Posed(X, y, loss, alphas[-1], alphas=alphas, penalty="lasso", folds=_folds(y, n_folds))

    return pose


def ridges(loss: str, n_alphas: int, n_folds: int = 0) -> Any:
    return lambda X, y: Posed(X, y, loss, alphas=np.geomspace(10, 1e-4, n_alphas), folds=_folds(y, n_folds))


def _folds(y: np.ndarray, n_folds: int) -> Any:
    return list(KFold(n_folds, shuffle=True, random_state=0).split(y)) if n_folds else None


def ours(path: str, tolerances: tuple = OURS, **options: Any) -> Any:
    penalty = {"penalty": lambda problem: problem.penalty if problem.alpha else None}
    return fitting(path, tolerances, **(AS_GIVEN | ALPHA | penalty | options))


def fit(name: str, target: Any, pose: Any, minrisk: Any, peers: list, **options: Any) -> Task:
    return Task(name, target, minrisk, peers, scores.objective, pose=pose, **options)


def logistic(solver: str, dtype: Any = None) -> Any:
    return fitting(SKLEARN + "LogisticRegression", PEERS, dtype=dtype, solver=solver, **C, **LONG)


def glum(family: str) -> Any:
    options = {"family": family, "tolerance_name": "gradient_tol"}
    return fitting("glum.GeneralizedLinearRegressor", decades(-1, -6), **options, **ALPHA)


def liblinear(tolerances: tuple = decades(0, -5), **options: Any) -> Any:
    # It penalises the intercept, so nobody fits one.
    return fitting("sklearn.svm.LinearSVC", tolerances, fit_intercept=False, **(C | LONG | options))


def margin(tolerances: tuple, loss: str = "hinge", **options: Any) -> Any:
    return ours(CLASSIFIER, tolerances, loss=loss, fit_intercept=False, **options)


def glmstar_fit(problem: Posed, tol: float) -> Solution:
    """It needs a few larger penalties on the way."""
    path = glmstar_path(replace(problem, alphas=problem.alpha * np.geomspace(30, 1, 5)), tol)
    return Solution(path.coefs[-1], path.intercepts[-1])


def statsmodels_fit(name: str, problem: Posed, tol: None) -> Solution:
    found = build(f"statsmodels.api.{name}", problem, {"endog": problem.y, "exog": with_ones(problem.X)})
    return intercept_first(found.fit(disp=False).params[: problem.X.shape[1] + 1])


def stream(model: Any, X: Any, problem: Posed) -> Any:
    model = clone(model)
    for rows in gen_batches(len(problem.y), BATCH_ROWS):
        model.partial_fit(X[rows], problem.y[rows], classes=[0, 1])
    return model


def path(model: Any, X: Any, problem: Posed) -> Any:
    return model.path(X, problem.y, problem.alphas)


def sgd(use: Any = stream, loss: str = "log_loss", **options: Any) -> Any:
    """Its ladder is the constant step."""
    options |= {"loss": loss, "learning_rate": "constant", "average": True, "tolerance_name": "eta0"}
    return fitting(
        SKLEARN + "SGDClassifier", (10, 3, 1, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3), use, **ALPHA, **options
    )


def one_epoch(loss: str, **options: Any) -> Any:
    options |= {"max_iter": 1, "tol": None, "shuffle": False}
    return sgd(lambda model, X, problem: model.fit(X, problem.y), loss, **options)


def validated(name: str, target: Any, pose: Any, estimator: str, peers: list, **options: Any) -> Task:
    loss = {"loss": lambda problem: problem.loss} if estimator == REGRESSOR else {}
    minrisk = fitting(estimator, OURS, penalty=lambda problem: problem.penalty, **loss, **GRID)
    return Task(name, target, minrisk, peers, scores.curve, 1e-4, pose=pose, is_curve=True, **options)


def logistic_curve(problem: Posed, tol: float, solver: str) -> np.ndarray:
    from sklearn.linear_model import LogisticRegressionCV

    options = {"cv": problem.folds, "scoring": "neg_log_loss", "solver": solver, "tol": tol, **LONG}
    Cs = 1 / (problem.alphas * len(problem.folds[0][0]))
    model = LogisticRegressionCV(Cs=Cs, l1_ratios=[0], use_legacy_attributes=False, **options)
    return -model.fit(as_matrix(problem.X), problem.y).scores_.mean(axis=0).ravel()


def held_out(name: str, target: Any, minrisk: Any, peers: list, max_gap: float, **options: Any) -> Task:
    return Task(name, target, minrisk, peers, scores.new_loss, max_gap, new_rows=5000, **options)


INTEL_LOGISTIC = glm_contenders.logistic_regression("intel", "lbfgs")
INTEL_LOGISTIC = replace(INTEL_LOGISTIC, tolerances=decades(2, -4))
LEAST_SQUARES = [fitting(INTEL + "LinearRegression"), fitting(SKLEARN + "Ridge", dtype=np.float32, alpha=0)]
LOGISTIC = [INTEL_LOGISTIC, logistic("newton-cholesky"), logistic("lbfgs", np.float32)]
RIDGE = [fitting(SKLEARN + "Ridge", PEERS, **SUMMED), fitting(INTEL + "Ridge", **SUMMED)]
GLMSTAR = [peer("glmstar", glmstar_fit, decades(-6, -11))]
GLMSTAR_PATH = [peer("glmstar", glmstar_path, decades(-7, -12))]
GLMSTAR_CURVE = peer("glmstar", glmstar_curve, decades(-6, -11))
SKLEARN_LASSO = [fitting(SKLEARN + "Lasso", PEERS, **ALPHA, **LONG)]
SKLEARN_LASSO += [replace(fitting(SKLEARN + "Lasso", PEERS, precompute=True, **ALPHA), name="sklearn on X'X")]
FIRST_ORDER = [
    one_epoch("log_loss"),
    fitting(SKLEARN + "LogisticRegression", decades(0, -3), solver="sag", **C),
]
SMALLER = {"usual": (20_000, 50)}

# fmt: off
TASKS = (
    fit("ols", "numbers", plain("squared"), ours(REGRESSOR), LEAST_SQUARES),
    fit("ols-default", "numbers", plain("squared"), fitting(REGRESSOR), LEAST_SQUARES),
    fit("ridge", "numbers", plain("squared", 1), ours(REGRESSOR), RIDGE),
    fit("lasso", "numbers", lasso("squared"), ours(REGRESSOR), SKLEARN_LASSO + GLMSTAR),
    fit("nnls", "numbers", plain("squared"),
        ours(REGRESSOR, constraint=lambda problem: build("minrisk.Bounds", problem, {"lower": 0})),
        [peer("SciPy on X'X", optimiser_contenders.scipy_nonnegative)]),
    fit("logistic", 2, plain("logistic"), ours(CLASSIFIER), LOGISTIC),
    fit("logistic-default", 2, plain("logistic"), fitting(CLASSIFIER), LOGISTIC),
    fit("logistic-ridge", 2, plain("logistic", 1), ours(CLASSIFIER),
        [logistic("newton-cg"), replace(glm_contenders.liblinear(), tolerances=decades(0, -6)),
         INTEL_LOGISTIC]),
    fit("logistic-lasso", 2, lasso("logistic"), ours(CLASSIFIER), GLMSTAR),
    fit("probit", 2, plain("probit"), fitting(CLASSIFIER, link="probit"),
        [peer("statsmodels", partial(statsmodels_fit, "Probit"))]),
    fit("multinomial", 5, plain("multinomial", 1), ours(CLASSIFIER), [logistic("newton-cg"), INTEL_LOGISTIC]),
    fit("multinomial-default", 5, plain("multinomial"), fitting(CLASSIFIER),
        [INTEL_LOGISTIC, logistic("newton-cg")]),
    fit("multinomial-35", 35, plain("multinomial", 1), ours(CLASSIFIER), [logistic("newton-cg")], **SMALLER),
    fit("ridge-35", 35, plain("squared_margin", 1), ours(CLASSIFIER, loss="squared"),
        [fitting(SKLEARN + "RidgeClassifier", PEERS, **SUMMED)], **SMALLER),
    fit("poisson", "counts", plain("poisson", 1), ours(REGRESSOR, loss="poisson"),
        [glum("poisson"), fitting(SKLEARN + "PoissonRegressor", PEERS, **ALPHA, **LONG)]),
    fit("gamma", "amounts", plain("gamma", 1), ours(REGRESSOR, loss="gamma"),
        [glum("gamma"), fitting(SKLEARN + "GammaRegressor", PEERS, **ALPHA, **LONG)]),
    fit("negative-binomial", "spread counts", plain("poisson"), fitting(REGRESSOR, loss="negative_binomial"),
        [peer("statsmodels", partial(statsmodels_fit, "NegativeBinomial"))], max_gap=1e-4, **SMALLER),
    fit("quantile", "heavy tails", plain("median"), ours(REGRESSOR, loss="absolute"),
        [serial(peer("pyqreg", optimiser_contenders.pyqreg_median, decades(2, -4)))], usual=(100_000, 20)),
    fit("huber", "heavy tails", plain("huber"),
        ours(REGRESSOR, loss=lambda problem: build("minrisk.Huber", problem, {"delta": problem.delta})),
        [serial(peer("SciPy L-BFGS-B float32", optimiser_contenders.scipy_huber, decades(-2, -6)),
                "scipy.libs")]),
    fit("hinge", "signs", plain("hinge", 1), margin((0.1, *ROUGH)),
        [one_epoch("hinge", fit_intercept=False), liblinear(loss="hinge", max_iter=1000)], max_gap=1e-3),
    fit("hinge-dual", "signs", plain("hinge", 10), margin(ROUGH[:3], solver="dual"),
        [liblinear(loss="hinge")], max_gap=1e-3, usual=(2000, 20)),
    fit("hinge-lasso", "signs", lambda X, y: Posed(X, y, "hinge", 1 / len(y), penalty="lasso"),
        margin(ROUGH[:3]), [], max_gap=1e-3, **SMALLER),
    fit("squared-hinge", "signs", plain("squared_hinge", 1), margin(OURS, "squared_hinge"), [liblinear()]),
    fit("stochastic", 2, plain("logistic", 1), ours(CLASSIFIER, ROUGH, solver="stochastic"), FIRST_ORDER,
        max_gap=1e-3),
    fit("stochastic-64", 2, plain("logistic", 1),
        ours(CLASSIFIER, ROUGH[:3], solver=lambda p: build("minrisk.Stochastic", p, {"batch_size": 64})),
        FIRST_ORDER, max_gap=1e-3),
    fit("partial-fit", 2, plain("logistic", 1), ours(CLASSIFIER, (None,), use=stream), [sgd()], max_gap=1e-2),
    held_out("logistic-separable", 2, fitting(CLASSIFIER),
             [fitting(SKLEARN + "LogisticRegression", C=np.inf, max_iter=1000)], 1e-2, usual=(25_000, 50)),
    Task("ols-predict", "numbers", predicting(fitting(REGRESSOR, alpha=1e-9), "predict"),
         [predicting(fitting(SKLEARN + "Ridge"), "predict")]),
    Task("logistic-predict", 2, predicting(fitting(CLASSIFIER, alpha=1e-4), "predict_proba"),
         [predicting(fitting(SKLEARN + "LogisticRegression"), "predict_proba")]),
    Task("multinomial-predict", 5, predicting(fitting(CLASSIFIER, alpha=1e-4), "predict"),
         [predicting(fitting(SKLEARN + "LogisticRegression", tol=1e-2), "predict")]),
    Task("lasso-path", "numbers", fitting(REGRESSOR, OURS, path, penalty="lasso", **AS_GIVEN), GLMSTAR_PATH,
         scores.path_objectives, pose=lasso("squared", 100)),
    Task("ridge-path", "numbers", fitting(REGRESSOR, OURS, path, penalty="ridge", **AS_GIVEN),
         [peer("sklearn enet_path float32", path_contenders.sklearn_ridge_descent, decades(-4, -6)),
          peer("sklearn Ridge", path_contenders.sklearn_ridge_cholesky)],
         scores.path_objectives, pose=ridges("squared", 100)),
    Task("logistic-lasso-path", 2, fitting(CLASSIFIER, OURS, path, penalty="lasso", **AS_GIVEN), GLMSTAR_PATH,
         scores.path_objectives, pose=lasso("logistic", 50), **SMALLER),
    validated("lasso-cv", "numbers", lasso("squared", 100, 5), REGRESSOR,
              [peer("sklearn LassoCV", path_contenders.sklearn_curve, decades(-4, -8)), GLMSTAR_CURVE]),
    validated("logistic-lasso-cv", 2, lasso("logistic", 50, 5), CLASSIFIER, [GLMSTAR_CURVE], **SMALLER),
    validated("logistic-ridge-cv", 2, ridges("logistic", 20, 5), CLASSIFIER,
              [peer(f"sklearn LogisticRegressionCV {solver}", logistic_curve, decades(-3, -7), solver=solver)
               for solver in ("newton-cg", "lbfgs")], **SMALLER),
    validated("poisson-lasso-cv", "counts", lasso("poisson", 50, 5), REGRESSOR, [GLMSTAR_CURVE], **SMALLER),
    validated("multinomial-lasso-cv", 5, lasso("multinomial", 30, 5), CLASSIFIER, [GLMSTAR_CURVE],
              usual=(5000, 50)),
    held_out("ridge-cv", "numbers", fitting(REGRESSOR, penalty="ridge"),
             [fitting(SKLEARN + "RidgeCV", alphas=np.geomspace(1e-2, 1e5, 50))], 2e-2),
    held_out("poisson-identity-cv", "counts",
             fitting(REGRESSOR, loss="poisson", link="identity", penalty="lasso"), [], 1e-2,
             usual=(2000, 10)),
    held_out("quantile-lasso-cv", "heavy tails", fitting(REGRESSOR, loss="absolute", penalty="lasso"), [],
             1e-2, usual=(2000, 20)),
)
# fmt: on
