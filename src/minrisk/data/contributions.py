"""Splitting a linear predictor among the columns behind it."""

import numpy as np
import scipy.sparse

from minrisk.data.storage import Storage

Array = np.ndarray


def contributions(storage: Storage, coef: Array, means: Array, owners: Array, n_owners: int) -> Array:
    """Rows by owners: the sum of coef * (term - its mean) over each owner's terms."""
    credit = scipy.sparse.csr_array((coef[1:], (np.arange(1, len(coef)), owners[1:])), (len(coef), n_owners))
    parts = np.zeros((storage.n_rows, n_owners))
    parts -= (means - storage.term_centres()) @ credit
    if storage.dense is not None:
        parts += (storage.dense_values(slice(None)) - storage.centres) @ credit[storage.dense_terms]
    if storage.sparse is not None:
        parts += (storage.sparse @ credit[1:]).toarray()
    for terms, codes in zip(storage.level_terms, () if storage.codes is None else storage.codes):
        parts[:, owners[terms.start]] += coef[terms][codes]
    for patch in storage.patches:
        parts[:, owners[patch.terms.start]] += patch.local_matrix() @ (patch.flat_table @ coef[patch.terms])
    for terms, shares, rows in storage.averaged:
        parts[rows, owners[terms.start]] += coef[terms] @ shares - coef[terms.start]
    return parts
