"""Methods that answer row by row, made to take a Dask collection and stay lazy."""

from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from inspect import signature
from typing import Any, TypeVar, cast

import numpy as np

from minrisk.runtime.passes import is_partitioned

Array = np.ndarray
Method = TypeVar("Method", bound=Callable[..., Any])


def numbers(_: Any) -> Array:
    return np.empty(0)


def labels(model: Any) -> Array:
    return model.classes_[:0]


def per_class(model: Any) -> Array:
    return np.empty((0, len(model.classes_)))


def class_scores(model: Any) -> Array:
    return numbers(model) if len(model.classes_) == 2 else per_class(model)


def per_output(model: Any, width: int) -> Array:
    """With three or more classes there is a middle axis."""
    n_classes = len(getattr(model, "classes_", ()))
    return np.empty((0, n_classes, width) if n_classes > 2 else (0, width))


def explanations(model: Any) -> Array:
    return per_output(model, len(model.explained_columns_))


def giving(like: Callable[[Any], Array]) -> Callable[[Method], Method]:
    """`like(model)` is the answer for no rows. The method takes X first, and perhaps `y` and `offset`."""

    def decorate(method: Method) -> Method:
        @wraps(method)
        def wrapper(model: Any, X: Any, *arguments: Any, **options: Any) -> Any:
            if type(X) is np.ndarray or not is_partitioned(X):
                return method(model, X, *arguments, **options)
            from sklearn.utils.validation import check_is_fitted

            from minrisk.runtime.partitions import Partitions

            check_is_fitted(model)
            options = dict(
                list(signature(method).bind(model, X, *arguments, **options).arguments.items())[2:]
            )
            vectors: dict[str, Any] = {name: options.pop(name) for name in ("y", "offset") if name in options}
            # A copy, so that a later fit does not change what is yet to be computed.
            answer = partial(_answer, copy(model), method.__name__, like(model), list(vectors), options)
            partitions = Partitions(X, vectors)
            if options.get("return_std"):
                return tuple(partitions.stacked(partial(answer, part=k), like(model)) for k in (0, 1))
            return partitions.stacked(answer, like(model))

        return cast(Method, wrapper)

    return decorate


def _answer(
    model: Any,
    method: str,
    like: Array,
    names: list[str],
    options: dict[str, Any],
    _: int,
    X: Any,
    *vectors: Any,
    part: int | None = None,
) -> Array:
    if X.shape[0] == 0:
        return like
    answer = getattr(model, method)(X, **dict(zip(names, vectors)), **options)
    answer = answer if part is None else answer[part]
    return answer.toarray() if hasattr(answer, "toarray") else np.asarray(answer)
