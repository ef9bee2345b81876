"""The average of a model's fits to bootstrap resamples."""

from dataclasses import KW_ONLY, dataclass
from math import nan
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from minrisk.assess.anatomy import check_estimator, has_own_decisions, last_step
from minrisk.assess.averaging import Average
from minrisk.assess.measures import Measure, answer_of_scores
from minrisk.assess.refitting import Labelled, Refitter, answers
from minrisk.assess.resampled_fits import fixed_alphas, resampled
from minrisk.assess.rounds import Rounds
from minrisk.assess.tally import Tally, linear_spread
from minrisk.assess.usage import used_columns
from minrisk.data.picking import take_rows
from minrisk.data.table import refuse_partitions
from minrisk.decisions.curves import probability_losses
from minrisk.decisions.estimate import estimate_mean
from minrisk.errors import InputError
from minrisk.models import by_partition
from minrisk.models.scoring_mixins import ScoredByAccuracy, ScoredByR2
from minrisk.selection.bootstrap import Bootstrap

Array = np.ndarray


@dataclass
class OutOfBag:
    """What the members say of the training rows that they were not fitted to. NaN where none can.

    origin: the positions of the rows of positive weight, which `bootstrap` draws from; None for all.
    """

    prediction: Array
    loss_name: str
    loss: float
    error: float
    bootstrap: Bootstrap
    origin: Array | None


@dataclass(eq=False, repr=False)
class Bag(MetaEstimatorMixin, BaseEstimator):
    model: Any
    _: KW_ONLY
    rounds: int = 100
    out_of_bag: bool = True
    n_jobs: int | None = None
    random_state: Any = 0

    _classifies: ClassVar[bool]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None) -> Self:
        """`groups` are drawn whole. A row's weight is multiplied by how often it was drawn."""
        refuse_partitions(
            X, type(self).__name__, "one fit of a linear model, since with so many rows a bag adds little"
        )
        self._check_model()
        if not isinstance(self.out_of_bag, bool | np.bool_):
            raise InputError(f"out_of_bag must be True or False; got {self.out_of_bag!r}.")
        data = Labelled.of(X, y, sample_weight, offset, groups, self._classifies)
        rounds, refitter = (
            Rounds(data, self.rounds, self.random_state, self.n_jobs),
            Refitter(self.model, data),
        )
        members: list[Any] = [None] * self.rounds
        tally = Tally(1, len(data.target), 1 if data.classes is None else len(data.classes))

        with rounds.threads():
            shared = resampled(refitter, fixed_alphas([refitter], None))
            for numbers, counts, solved in rounds.solved_by(shared):
                assert shared is not None
                for k, own, each in zip(numbers, counts, solved):
                    members[k] = shared.member(each, int(np.count_nonzero(own)))
                    members[k].random_state = int(rounds.bootstrap.seeds[k])
                if not self.out_of_bag:
                    continue
                coefs, design = np.array([each.coefs for each in solved]), shared.design
                of_scores = answer_of_scores(shared.training.loss, self._classifies)
                tally.merge(
                    slice(None), *linear_spread(coefs, design.storage, design.offset, counts, of_scores)
                )

        def answer(member: Any, rows: Array) -> Array | None:
            if not self.out_of_bag:
                return None
            offset = None if data.sample.offset is None else data.sample.offset[rows]
            return answers(member, take_rows(refitter.X, rows), offset, data.classes)

        for k, member, rows, values in rounds.refitted([refitter], refitter.fit, answer, tally.mean.size):
            members[k] = member
            if values is not None:
                tally.add(rows, values.reshape(1, len(rows), -1))
        rounds.report()
        return self.adopt(members, data.classes, _judge(tally, members, data, rounds.bootstrap))

    def _check_model(self) -> None:
        check_estimator(self.model, "model")
        if is_classifier(self.model) != self._classifies:
            kind, other = ("classifier", "Regressor") if self._classifies else ("regressor", "Classifier")
            raise InputError(f"{type(self).__name__} needs a {kind}. For this model, use Bagged{other}.")
        if has_own_decisions(self.model):
            raise InputError(
                "A bag averages probabilities, so this rule's decisions would be lost. Put the rule around "
                "the bag: DecisionRule(BaggedClassifier(model), costs=...)."
            )

    def adopt(self, members: list[Any], classes: Array | None, out_of_bag: OutOfBag) -> Self:
        """Become the fitted model that these describe."""
        self.estimators_, self.out_of_bag_ = members, out_of_bag
        self.oob_prediction_, self.oob_loss_ = out_of_bag.prediction, out_of_bag.loss
        self.loss_name_, self._average = out_of_bag.loss_name, Average(members, classes)
        if classes is not None:
            self.classes_, self.oob_error_ = classes, out_of_bag.error
        return self

    def state(self) -> list[Any] | None:
        """The arguments of `adopt`, if it is fitted."""
        is_fitted = hasattr(self, "estimators_")
        return [self.estimators_, getattr(self, "classes_", None), self.out_of_bag_] if is_fitted else None

    @property
    def n_features_in_(self) -> int:
        return self.estimators_[0].n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self.estimators_[0].feature_names_in_

    @property
    def counts_(self) -> Array:
        """Members by training rows: how often each drew each."""
        bootstrap, origin = self.out_of_bag_.bootstrap, self.out_of_bag_.origin
        counts = np.zeros((len(self.estimators_), len(self.oob_prediction_)), dtype=np.intp)
        counts[:, slice(None) if origin is None else origin] = bootstrap.counts()
        return counts

    @property
    def selection_frequency_(self) -> Array:
        """For each column of X, the share of the members that use it."""
        used = [used_columns(member) for member in self.estimators_]
        if any(mask is None for mask in used):
            raise AttributeError("These members do not tell which of the columns they use.")
        return np.mean(np.array(used), axis=0)

    def plot_selection(self) -> Any:
        """A Matplotlib figure of `selection_frequency_`, for the 30 columns that are used most often."""
        from minrisk.plots.resampling import plot_selection

        return plot_selection(self.selection_frequency_, getattr(self, "feature_names_in_", None))

    def _mean(self, X: Any, offset: Any) -> Array:
        check_is_fitted(self)
        return self._average.of(X, offset, self.n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.model, "__sklearn_tags__") and not isinstance(self.model, type):
            inner = get_tags(self.model)
            tags.input_tags, tags.target_tags.positive_only = (
                inner.input_tags,
                inner.target_tags.positive_only,
            )
        return tags


def _judge(tally: Tally, members: list[Any], data: Labelled, bootstrap: Bootstrap) -> OutOfBag:
    means, is_known = tally.mean[0, :, 0] if data.classes is None else tally.mean[0], tally.count > 0
    known, truth, error = means[is_known], data.target[is_known], nan
    weights = None if data.sample.weights is None else data.sample.weights[is_known]
    if data.classes is None:
        measure = Measure.of(members)
        name, losses = measure.name, measure.row_losses(truth, known) if len(known) else known
    else:
        name, losses = "0-1 loss", 1.0 * (known.argmax(axis=1) != truth)
        error = estimate_mean(losses, weights).mean
        if hasattr(members[0], "predict_proba"):
            name, losses = "log loss", probability_losses(known, truth)
    prediction = np.full((data.n_given, *means.shape[1:]), nan)
    prediction[data.origin[is_known]] = known
    origin = None if len(means) == data.n_given else data.origin
    return OutOfBag(prediction, name, estimate_mean(losses, weights).mean, error, bootstrap, origin)


@dataclass(eq=False, repr=False)
class BaggedRegressor(ScoredByR2, Bag):
    """The mean prediction of `rounds` fits of any regressor or pipeline, each to a bootstrap resample.

    out_of_bag: False skips the predictions behind the `oob_` attributes, which are then NaN.

    Fitted:
    estimators_, counts_: the members, and how often each drew each row.
    oob_prediction_: each training row's, by the members that did not draw it. NaN if all did.
    oob_loss_: its mean `loss_name_`: a minrisk model's own loss, and otherwise squared error.
    selection_frequency_: for each column, the share of the members that use it.
    """

    _classifies = False

    @by_partition.giving(by_partition.numbers)
    def predict(self, X: Any, offset: Any = None) -> Array:
        return self._mean(X, offset)


@dataclass(eq=False, repr=False)
class BaggedClassifier(ScoredByAccuracy, Bag):
    """The mean probabilities of `rounds` fits of any classifier, or their votes if it gives none.

    Fitted as `BaggedRegressor` is. `oob_prediction_` is rows by `classes_`, `oob_loss_` is the log loss, or
    for votes the 0-1 loss, and `oob_error_` is the share of mistakes.
    """

    _classifies = True

    @property
    def priors(self) -> Any:
        """Those that the members were given, if any. A rule around the bag must start from them."""
        last = last_step(self.model)
        return getattr(last, "priors", getattr(last, "class_prior", None))

    @by_partition.giving(by_partition.per_class)
    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """Rows by `classes_`."""
        return self._mean(X, offset)

    @by_partition.giving(by_partition.labels)
    def predict(self, X: Any, offset: Any = None) -> Array:
        """The likeliest class, or the first of any that tie."""
        likeliest = self._mean(X, offset).argmax(axis=1)
        return self.classes_[likeliest]
