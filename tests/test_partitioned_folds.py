import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from partitioned import cut, fit_both, mixed_table, small_sample  # noqa: F401

import minrisk as mr
from minrisk.data.lazy import sampled, total
from minrisk.models.rows import read_any_rows

TABLE = mixed_table().assign(number=lambda table: table.index)


def rows_of(table, target, groups):
    """The offset carries each row's number."""
    return read_any_rows(
        table[["a"]], table[target], table.weight, table.number, groups and table[groups], target == "kind"
    )


@pytest.mark.parametrize("target", ["amount", "kind"])
@pytest.mark.parametrize("groups", [None, "group"])
def test_folds_within_a_fold_are_those_in_memory(target, groups):
    local, spread = (rows_of(table, target, groups) for table in (TABLE, cut(TABLE)))
    for _ in range(2):
        local, spread = (rows.take(rows.folds(5, 0)[1].train) for rows in (local, spread))
        with mr.count_passes() as passes:
            is_test = spread.folds(3, 7)[2].test
        assert passes.count == 1
        expected = local.offset[local.folds(3, 7)[2].test]
        assert_array_equal(total(list, spread.offset[is_test]), expected)
        assert_array_equal(sampled(is_test), np.isin(sampled(spread.offset), expected))


@pytest.mark.parametrize("target", ["amount", "kind"])
def test_groups_cost_smooth_terms_few_passes(target):
    table = TABLE.assign(group=TABLE.a.rank() // 20)
    table["amount"] += np.cos(table.group**2)
    model = (mr.LinearClassifier if target == "kind" else mr.LinearRegressor)(
        formula="s(a) + s(b)", standard_errors=None
    )
    with mr.count_passes() as passes:
        local, spread = fit_both(model, table, target, ["a", "b"], groups="group", sample_weight="weight")
    assert passes.count < 30
    assert_allclose(spread.coef_, local.coef_, rtol=1e-4, atol=1e-7)
