"""Predictions from models that are fitted beforehand."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.glm_contenders import minrisk_model
from benchmarks.glm_problem import Problem, exact_fit
from benchmarks.job import Call, Contender, Job, Speedup
from benchmarks.jobs.glm import small_data


def unpenalised_data(rng: np.random.Generator, scale: float) -> Problem:
    return replace(small_data(rng, scale), alpha=0.0)


def minrisk(problem: Problem, tol: None) -> Call:
    return partial(minrisk_model(problem).fit(problem.X, problem.y).predict_proba, problem.X[:1])


def sklearn(problem: Problem, tol: None) -> Call:
    return partial(exact_fit(problem).predict_proba, problem.X[:1])


def statsmodels(problem: Problem, tol: None) -> Call:
    from statsmodels.api import Logit, add_constant

    X = add_constant(problem.X)
    return partial(Logit(problem.y, X).fit(disp=False).predict, X[:1])


def second_class(probabilities: np.ndarray) -> float:
    return float(probabilities[0, 1])


JOBS = (
    Job(
        "small_predict",
        "one row's probability from a logistic model of 5 columns",
        unpenalised_data,
        [
            Contender("minrisk", minrisk, second_class, is_peer=False, target=Speedup(1)),
            Contender("statsmodels", statsmodels, np.ndarray.item),
            Contender("sklearn", sklearn, second_class),
        ],
        reference=lambda problem: second_class(sklearn(problem, None)()),
        gap=lambda problem, expected, probability: probability / expected - 1,
    ),
)
