"""What scikit-learn is told about an estimator that reads its tables by a `Schema`."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from minrisk.data.schema import Schema


class TableReader(BaseEstimator):
    @property
    def schema_(self) -> Schema:
        raise NotImplementedError

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self.schema_.names is None:
            raise AttributeError("This model was fitted on columns without names.")
        return np.array(self.schema_.names, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
