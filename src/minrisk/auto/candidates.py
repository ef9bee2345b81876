"""The models that suit a table, from the simplest on, and how each is fitted to some rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import scipy.sparse

from minrisk.auto.smooth_models import Shaped, additive, with_interactions
from minrisk.auto.survey import Survey
from minrisk.auto.variables import Term, as_parsed, as_text
from minrisk.models.generative.discriminant import DiscriminantAnalysis
from minrisk.models.generative.naive_bayes import NaiveBayes
from minrisk.models.linear import LinearClassifier, LinearRegressor
from minrisk.models.linear_path import estimate_model
from minrisk.models.rows import Rows, read_rows
from minrisk.objective.corners import may_be_sharp
from minrisk.objective.families import Tweedie
from minrisk.objective.loss import Loss
from minrisk.selection.folds import Fold, hold_out, within

NAMES = (
    "constant",
    "linear",
    "lasso",
    "ridge",
    "naive Bayes",
    "LDA",
    "QDA",
    "additive",
    "multiplicative",
    "additive with interactions",
    "multiplicative with interactions",
)
_MOST_FORMED = 1500  # Coefficients whose Hessian is cheap enough to form in every fold.
# A variance that grows with the mean, between that of counts and that of amounts. Zeros are allowed.
_AMOUNTS = Tweedie(1.3)
_ROUGH = {"standard_errors": None, "tol": 1e-5}


def suitable(survey: Survey, rows: Rows, loss: Loss) -> list[str]:
    n_rows, size, variables = len(rows.y), survey.n_terms * loss.n_outputs, survey.variables
    counts = np.bincount(rows.y.astype(np.intp)) if rows.classes is not None else np.array([2, 2])
    if variables == [] or np.count_nonzero(counts > 1) < 2:
        return ["constant"]
    is_numeric = not (
        survey.has("category") or survey.has("text") or scipy.sparse.issparse(rows.table.matrix)
    )
    is_plain_classes = rows.classes is not None and rows.offset is None and survey.columns.offset is None
    n_columns = sum(v.kind != "text" for v in variables or ())
    is_smooth = 0 < n_columns * loss.n_outputs <= _MOST_FORMED // 3 and n_rows >= 20
    is_multiplicative = is_smooth and loss.is_quadratic and _are_amounts(rows, survey)
    can_cross = n_columns > 1 and n_rows >= 50 and not survey.has("text") and not may_be_sharp(loss)
    suits = {
        "linear": survey.n_terms <= max(n_rows / 3, 3) and size <= _MOST_FORMED and not survey.has("text"),
        "lasso": survey.n_terms > 2,
        "naive Bayes": is_plain_classes and survey.has("text"),
        "LDA": is_plain_classes and is_numeric and survey.n_terms <= _MOST_FORMED,
        "QDA": is_plain_classes and is_numeric and 3 * survey.n_terms <= min(counts.min(), 150),
        "additive": is_smooth,
        "multiplicative": is_multiplicative,
        "additive with interactions": is_smooth and can_cross,
        "multiplicative with interactions": is_multiplicative and can_cross,
    }
    return [name for name in NAMES if suits.get(name, True)]


def _are_amounts(rows: Rows, survey: Survey) -> bool:
    """Targets that vary little around their mean multiply as they add."""
    has_offset = rows.offset is not None or survey.columns.offset is not None
    return not has_offset and rows.y.min() >= 0 and rows.y.std() > 0.25 * rows.y.mean() > 0


@dataclass
class Fitter:
    """Fits candidates to one set of rows. Those that build on another share its fit.

    folds: for a candidate's own cross-validation, if the user chose them.
    is_final: whether this is the model that the user gets, which is fitted closely and with standard errors.
    """

    survey: Survey
    rows: Rows
    options: Any
    n_outputs: int
    folds: Sequence[Fold]
    is_final: bool

    def __post_init__(self) -> None:
        self.columns = self.survey.columns if self.is_final else self.survey.columns.for_folds()
        self.shaped: dict[str, Shaped] = {}
        self.terms: Sequence[Term] = []  # Of the last smooth model.
        self.on_fit: Callable[[int], None] = lambda _: None
        self.counter = count(1)

    def for_part(self, train: np.ndarray) -> "Fitter":
        """A rough one for these rows, with what is left of the folds."""
        place = np.empty(len(self.rows.y), dtype=np.intp)
        place[train] = np.arange(len(train))
        folds = [Fold(place[a], place[b]) for a, b in within(self.folds, train, len(place))]
        return replace(self, rows=self.rows.take(train), folds=folds, is_final=False)

    def fit(self, name: str) -> Any:
        is_formed = self.survey.n_terms * self.n_outputs <= _MOST_FORMED
        ways: dict[str, Callable[[], Any]] = {
            "constant": partial(self._linear, formula=as_parsed([], self.rows.table)),
            "linear": self._linear,
            "lasso": partial(self._penalised, "lasso"),
            "ridge": partial(self._linear, alpha="reml") if is_formed else partial(self._penalised, "ridge"),
            "naive Bayes": partial(self._generative, NaiveBayes),
            "LDA": partial(self._generative, DiscriminantAnalysis),
            "QDA": partial(self._generative, partial(DiscriminantAnalysis, "quadratic")),
        }
        model = ways.get(name, partial(self._smooth, name))()
        return model.set_params(formula="1") if name == "constant" else model

    def _generative(self, kind: Callable[..., Any]) -> Any:
        return kind(columns=self.columns).fit(
            self.rows.table, self.rows.labels, sample_weight=self.rows.weights
        )

    def _linear(self, **options: Any) -> Any:
        """In a fold, a looser fit on a coarser grid tells the candidates apart as well."""
        rows, is_final = self.rows, self.is_final
        model: Any = LinearRegressor(self.options.loss) if rows.classes is None else LinearClassifier()
        shared = {"columns": self.columns, "random_state": self.options.random_state}
        shared |= {"standard_errors": self.options.standard_errors} if is_final else _ROUGH
        model = replace(model, **shared | options)
        self.on_fit(next(self.counter))
        if rows.classes is not None:  # A fold may lack one.
            rows = read_rows(rows.table, rows.labels, rows.weights, rows.offset, rows.groups, True)
        model.fit_training(model.training_on(rows), partial(estimate_model, spacing=1 if is_final else 3))
        return model

    def _penalised(self, penalty: str, **options: Any) -> Any:
        """Many rows tell the penalty with few folds."""
        rows, cv = self.rows, self.folds or (5 if len(self.rows.y) < 1000 or self.is_final else 3)
        if not self.folds and len(rows.y) > (50_000 if self.is_final else 4000):
            cv = [hold_out(0.25, rows.y, rows.classes is not None, rows.groups, self.options.random_state)]
        return self._linear(penalty=penalty, cv=cv, **options).set_params(cv=5)

    def _smooth(self, name: str) -> Any:
        base, _, has_interactions = name.partition(" with ")
        options = {"loss": _AMOUNTS} if base == "multiplicative" else {}

        def fit(terms: Sequence[Term]) -> Any:
            formula = as_parsed(terms, self.rows.table)
            if self.survey.has("text"):
                model = self._penalised("ridge", formula=formula, **options)
            else:
                model = self._linear(formula=formula, alpha="reml", **options)
            return model.set_params(formula=as_text(terms, self.rows.table))

        if base not in self.shaped:
            self.shaped[base] = additive(fit, self.survey.variables or [], self.rows, self.n_outputs)
        shaped = self.shaped[base]
        if has_interactions:
            shaped = with_interactions(fit, shaped, self.rows, self.n_outputs) or shaped
        self.terms = shaped.terms
        return shaped.model
