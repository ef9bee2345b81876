"""Checks that a loaded model's parts fit together. Compiled loops check no index, so these must."""

from minrisk.assess.bagging import Bag
from minrisk.models.fitted_linear import FittedLinear
from minrisk.models.generative.classifier import GenerativeClassifier
from minrisk.models.local_base import LocalModel
from minrisk.models.svm import SVMClassifier
from minrisk.store.checks.bags import check_bag
from minrisk.store.checks.generative import check_generative
from minrisk.store.checks.linear import check_linear, check_svm
from minrisk.store.checks.local import check_local


def check_model(model: object) -> None:
    if isinstance(model, FittedLinear):
        check_linear(model)
    elif isinstance(model, Bag):
        check_bag(model)
    elif isinstance(model, SVMClassifier):
        check_svm(model)
    elif isinstance(model, GenerativeClassifier):
        check_generative(model)
    elif isinstance(model, LocalModel):
        check_local(model)
