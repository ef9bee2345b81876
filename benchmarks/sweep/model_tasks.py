"""The other function classes, and the tools that wrap a model."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV, cross_val_score

from benchmarks import svm_problem
from benchmarks.job import Call, Contender
from benchmarks.jobs import local, subsets
from benchmarks.path_contenders import peer
from benchmarks.r_process import r_peer
from benchmarks.sweep import scores
from benchmarks.sweep.linear_tasks import CLASSIFIER, REGRESSOR, ROUGH, SKLEARN, held_out
from benchmarks.sweep.tables import Posed
from benchmarks.sweep.task import Task, build, decades, fitting, predicting

SVM, DISCRIMINANT = "minrisk.SVMClassifier", "minrisk.DiscriminantAnalysis"
RBF = {"kernel": "rbf", "C": 1.0, "gamma": lambda problem: 1 / problem.X.shape[1]}
BOOSTING = "sklearn.ensemble.HistGradientBoosting"
ROUNDS = 30


def model(path: str, **options: Any) -> Any:
    """An option that is itself an estimator."""
    return lambda problem: build(path, problem, options)


def then(method: str) -> Any:
    return lambda estimator, X, problem: getattr(estimator.fit(X, problem.y), method)(X)


def generative(name: str, minrisk: str, options: dict, sklearn: str, **its_options: Any) -> Task:
    peers = [fitting(sklearn, use=then("predict_proba"), dtype=t, **its_options) for t in (np.float32, None)]
    return Task(name, 5, fitting(minrisk, use=then("predict_proba"), **options), peers, scores.log_loss, 2e-2)


def kernel_objective(problem: Posed, fit: Any) -> float:
    posed = svm_problem.SVMProblem(problem.X, problem.y, 1.0, RBF["gamma"](problem))
    return svm_problem.objective(posed, svm_problem.Expansion.of(fit))


def searched(path: str, grid: dict, **options: Any) -> Contender:
    def search(problem: Posed, tol: None) -> Any:
        return GridSearchCV(build(path, problem, options), grid).fit(problem.X, problem.y)

    return peer(f"GridSearchCV of {path.split('.')[-1]}", search)


def subset_search(search: str, method: str, usual: tuple[int, int]) -> Task:
    def leaps(problem: Posed, tol: None) -> Call:
        return its.prepare(subsets.Problem(problem.X, problem.y, search, problem.X.shape[1]), tol)

    its, every = subsets.leaps("R leaps", method), {"size": lambda problem: problem.X.shape[1]}
    minrisk = fitting("minrisk.SubsetRegressor", search=search, max_size=every["size"], **every)
    minrisk, peers = replace(minrisk, read=subsets.subsets_of), [replace(its, prepare=leaps)]
    return Task(f"subset-{search}", "numbers", minrisk, peers, subsets.squared_errors, 1e-9, usual)


def loess(n_rows: int, n_columns: int) -> Task:
    options = {"span": local.SPAN, "standardize": False}
    minrisk = fitting("minrisk.LocalRegressor", (1e-2, 1e-4), then("predict"), **options)
    peers = [Contender("scikit-misc", local.skmisc, tolerances=(0.2, 0.1, 0.05, 0.02, 0.0))]
    name = f"loess-{n_columns}d"
    return Task(name, "waves", minrisk, peers, scores.squared_error, 1e-3, (n_rows, n_columns), is_curve=True)


def bag(name: str, own: Any, theirs: Any, usual: tuple[int, int], out_of_bag: bool = False) -> Task:
    """Either both sides predict the out-of-bag rows, or neither does."""

    def fit_and_use(estimator: Any, X: Any, problem: Posed) -> Any:
        return estimator.fit(X, problem.y).predict(problem.X_new)

    def score(problem: Posed, predictions: np.ndarray) -> float:
        return np.mean((predictions - problem.y_new) ** 2)

    options = {"estimator": theirs, "n_estimators": ROUNDS, "oob_score": out_of_bag}
    bagging = partial(fitting, "sklearn.ensemble.BaggingRegressor", **options)
    peers = [
        replace(bagging(use=fit_and_use, n_jobs=n, random_state=0), name=f"BaggingRegressor n_jobs={n}")
        for n in (1, 2)
    ]
    minrisk = fitting(
        "minrisk.BaggedRegressor", use=fit_and_use, model=own, rounds=ROUNDS, out_of_bag=out_of_bag
    )
    return Task(f"bag-{name}", "numbers", minrisk, peers, score, 0.1, usual, new_rows=1000)


def calling(name: str, function: Any) -> Contender:
    """`function(problem, mr)` uses minrisk."""
    ours = peer(name, lambda problem, tol: function(problem, __import__("minrisk")))
    return replace(ours, is_peer=False)


def mlxtend(problem: Posed, tol: None) -> Any:
    from mlxtend.evaluate import bias_variance_decomp

    data = (problem.X, problem.y, problem.X_new, problem.y_new)
    return bias_variance_decomp(model(SKLEARN + "Ridge")(problem), *data, loss="mse", num_rounds=ROUNDS)


def sklearn_comparison(problem: Posed, tol: None) -> Any:
    paths = (SKLEARN + "LogisticRegression", "sklearn.naive_bayes.GaussianNB")
    return [cross_val_score(model(p)(problem), problem.X, problem.y, scoring="neg_log_loss") for p in paths]


def column_tests(problem: Posed, tol: None) -> Any:
    from scipy.stats import ks_2samp

    return ks_2samp(problem.X, problem.X_new, method="asymp")


def rosenbrock(minimize: Any, problem: Posed, **options: Any) -> Any:
    from scipy.optimize import rosen

    return minimize(rosen, np.zeros(problem.X.shape[1]), **options)


def scipy_minimum(problem: Posed, tol: None) -> Any:
    from scipy.optimize import minimize, rosen_der

    return rosenbrock(minimize, problem, jac=rosen_der, method="L-BFGS-B", tol=1e-12)


def our_minimum(problem: Posed, mr: Any) -> Any:
    from scipy.optimize import rosen_der

    return rosenbrock(mr.minimize, problem, grad=rosen_der, solver="quasi_newton")


BAM = r_peer(
    "R mgcv bam",
    "mgcv",
    lambda problem: {"X": problem.X, "y": problem.y},
    "found <- bam(reformulate(sprintf(\"s(X%d, bs = 'cr')\", 1:ncol(X)), 'y'), family = binomial, "
    "data = data.frame(X, y), discrete = TRUE)",
    lambda r: None,
)
NEIGHBOURS = model("sklearn.neighbors.KNeighborsRegressor")
TREE = model("sklearn.tree.DecisionTreeRegressor")
BAYES, SCATTER = "sklearn.naive_bayes.", "sklearn.discriminant_analysis."
SVCS = [fitting(f"{library}.svm.SVC", decades(0, -3), **RBF) for library in ("sklearnex", "sklearn")]
C_GRID = {"C": np.geomspace(1e-3, 10, 9)}
BOOSTING_GRID = {"learning_rate": [0.05, 0.1], "max_leaf_nodes": [7, 31]}

# fmt: off
TASKS = (
    generative("bayes-gaussian", "minrisk.NaiveBayes", {}, BAYES + "GaussianNB"),
    generative("bayes-multinomial", "minrisk.NaiveBayes", {"likelihood": "multinomial"},
               BAYES + "MultinomialNB"),
    generative("lda", DISCRIMINANT, {}, SCATTER + "LinearDiscriminantAnalysis", solver="lsqr"),
    generative("qda", DISCRIMINANT, {"boundary": "quadratic"}, SCATTER + "QuadraticDiscriminantAnalysis",
               solver="eigen"),
    Task("svm-rbf", "signs", fitting(SVM, ROUGH, standardize=False, **RBF), SVCS, kernel_objective, 1e-3,
         (3000, 20)),
    Task("svm-rbf-predict", "signs", predicting(fitting(SVM, standardize=False, **RBF), "predict"),
         [predicting(replace(svc, tolerances=(1e-3,)), "predict") for svc in SVCS], usual=(3000, 20)),
    held_out("svm-rbf-cv", "wavy classes", fitting(SVM, kernel="rbf"),
             [searched("sklearnex.svm.SVC", {"C": np.geomspace(0.1, 100, 7)})], 5e-2, usual=(2000, 10)),
    held_out("svm-linear-cv", 2, fitting(SVM), [searched("sklearn.svm.LinearSVC", C_GRID, loss="hinge")],
             5e-2, usual=(10_000, 20)),
    held_out("svm-linear-cv-60", 60, fitting(SVM), [searched("sklearn.svm.LinearSVC", C_GRID, loss="hinge")],
             5e-2, usual=(600, 10)),
    subset_search("best", "exhaustive", (10_000, 25)),
    subset_search("forward", "forward", (10_000, 100)),
    subset_search("backward", "backward", (10_000, 100)),
    held_out("subset-logistic-cv", 2, fitting("minrisk.SubsetClassifier", search="forward"),
             [fitting("sklearn.feature_selection.RFECV", estimator=model(SKLEARN + "LogisticRegression"))],
             2e-2, usual=(5000, 20)),
    loess(100_000, 1),
    loess(10_000, 2),
    held_out("local-classifier-cv", "wavy classes", fitting("minrisk.LocalClassifier"), [], 1e-2,
             usual=(5000, 1)),
    Task("additive", "wavy classes", fitting(CLASSIFIER, formula="s(.)"), [BAM], usual=(20_000, 10)),
    held_out("auto-classifier", "wavy classes", fitting("minrisk.AutoClassifier"),
             [searched(BOOSTING + "Classifier", BOOSTING_GRID)], 5e-2, usual=(3000, 10)),
    held_out("auto-regressor", "waves", fitting("minrisk.AutoRegressor"),
             [searched(BOOSTING + "Regressor", BOOSTING_GRID)], 5e-2, usual=(3000, 10)),
    bag("ridge", model(REGRESSOR, alpha=1e-4), model(SKLEARN + "Ridge"), (20_000, 50)),
    bag("neighbours", NEIGHBOURS, NEIGHBOURS, (5000, 10)),
    bag("neighbours-default", NEIGHBOURS, NEIGHBOURS, (5000, 10), out_of_bag=True),
    bag("trees", TREE, TREE, (3000, 10)),
    Task("bias-variance", "numbers",
         calling("minrisk", lambda p, mr: mr.bias_variance(
             mr.LinearRegressor(alpha=1e-4), p.X, p.y, test=(p.X_new, p.y_new), rounds=ROUNDS)),
         [peer("mlxtend", mlxtend)], usual=(20_000, 50), new_rows=1000),
    Task("compare", 2,
         calling("minrisk", lambda p, mr: mr.compare(
             {"linear": mr.LinearClassifier(), "bayes": mr.NaiveBayes()}, p.X, p.y)),
         [peer("sklearn cross_val_score", sklearn_comparison)]),
    held_out("calibrate", 2,
             fitting("minrisk.DecisionRule", classifier=model("minrisk.NaiveBayes"), calibrate="sigmoid"),
             [fitting("sklearn.calibration.CalibratedClassifierCV", estimator=model(BAYES + "GaussianNB"),
                      ensemble=False)], 1e-1),
    Task("shift", 2, calling("minrisk", lambda p, mr: mr.detect_shift(p.X, p.X_new)),
         [peer("SciPy ks_2samp", column_tests)], new_rows=5000),
    Task("minimize", 2, calling("minrisk", our_minimum), [peer("SciPy L-BFGS-B", scipy_minimum)],
         lambda problem, found: 1 + found.fun, usual=(200, 50)),
)
# fmt: on
