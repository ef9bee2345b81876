"""Checks that a loaded bag's parts fit together. Each member has had its own checks."""

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from minrisk.assess.bagging import Bag
from minrisk.store.checks.parts import require


def check_bag(bag: Bag) -> None:
    members, bootstrap, origin = bag.estimators_, bag.out_of_bag_.bootstrap, bag.out_of_bag_.origin
    require(isinstance(members, list) and bootstrap.seeds.shape == (len(members),) and members, "members")
    classes = bag.classes_.tolist() if is_classifier(bag) else []
    for member in members:
        check_is_fitted(member)
        require(type(member) is type(bag.model) and is_classifier(member) == is_classifier(bag), "members")
        require(member.n_features_in_ == bag.n_features_in_, "members")
        require(not is_classifier(bag) or set(member.classes_.tolist()) <= set(classes), "classes")
    require(hasattr(bag, "classes_") == is_classifier(bag) and len(set(classes)) == len(classes), "classes")
    require(bag.oob_prediction_.shape[1:] == np.shape(classes)[: len(classes)], "classes")
    n_drawn_from = len(bag.oob_prediction_ if origin is None else origin)
    require(0 < bootstrap.n_units <= bootstrap.n_rows == n_drawn_from, "resamples")
