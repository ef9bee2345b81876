"""Every public estimator, in each form that has code of its own, and a table that suits them all."""

import numpy as np
from sklearn.base import is_classifier

import minrisk as mr

ESTIMATORS = [
    mr.LinearRegressor(),
    mr.LinearRegressor(penalty="ridge"),
    mr.LinearRegressor(penalty="lasso"),
    mr.LinearRegressor("poisson"),
    mr.LinearRegressor(formula="s(.)"),
    mr.LinearRegressor(mr.Quantile(0.5), alpha=0.01),
    mr.LinearRegressor(constraint=mr.Bounds(-100, 100), alpha=0.01, solver="quasi_newton"),
    mr.LinearClassifier(),
    mr.LinearClassifier(penalty="elastic_net", alpha=[0.01, 0.1]),
    mr.LinearClassifier(alpha=0.01),
    mr.LinearClassifier("hinge", alpha=0.01),
    mr.AutoRegressor(candidates=["linear", "ridge"]),
    mr.AutoClassifier(candidates=["ridge", "LDA"]),
    mr.SubsetRegressor(),
    mr.SubsetRegressor("poisson", search="forward", size="bic"),
    mr.SubsetClassifier(max_size=2),
    mr.SVMClassifier(C=1),
    mr.SVMClassifier("rbf"),
    mr.SVMClassifier("poly", C=1),
    mr.LowRankKernel(rank=20),
    mr.LocalRegressor(),
    mr.LocalRegressor(degree=1),
    mr.LocalClassifier(0.9),
    mr.NaiveBayes(),
    mr.NaiveBayes("bernoulli"),
    mr.NaiveBayes("multinomial"),
    mr.DiscriminantAnalysis(),
    mr.DiscriminantAnalysis("quadratic"),
    mr.DiscriminantAnalysis(shrinkage=[0, 0.5]),
    mr.BaggedRegressor(mr.LinearRegressor(alpha=0.01), rounds=3),
    mr.BaggedClassifier(mr.LinearClassifier(alpha=0.01), rounds=3),
    mr.DecisionRule(mr.LinearClassifier(alpha=0.01)),
]


def problem(model, seed=0, n_rows=120):
    """Columns with zeros and no negative value, and two classes or a count."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 2, (n_rows, 3)) * (rng.random((n_rows, 3)) < 0.8)
    counts = rng.poisson(np.exp(1 + X @ [0.5, -0.5, 0]))
    return X, counts > 2 if is_classifier(model) else counts


def answers(model, X):
    """The finest output that the model has."""
    methods = ("predict_proba", "decision_function", "predict", "transform")
    return getattr(model, next(name for name in methods if hasattr(model, name)))(X)
