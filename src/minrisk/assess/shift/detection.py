"""`detect_shift`."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from minrisk.assess.shift.features import GAP, LEVEL, RARE, SHAPE, SPREAD
from minrisk.assess.shift.permutation import (
    FIRST_SPLITS,
    N_SPLITS,
    column_evidence,
    combined,
    deal,
    draw_splits,
    squared_scores,
    standardised,
    step_down,
)
from minrisk.assess.shift.pool import Pool
from minrisk.assess.shift.reading import sample_of, sample_rows
from minrisk.assess.shift.weights import discoveries, importance_weights
from minrisk.data.columns import Columns
from minrisk.data.table import Table, as_table, refuse_partitions
from minrisk.errors import InputError, counted, listed, notify, printable
from minrisk.runtime.threads import own_threads
from minrisk.solvers.settings import check_seed

Array = np.ndarray
MOST_ROWS = 100_000  # Of each table.
_KINDS = {LEVEL: "level", SPREAD: "spread", SHAPE: "shape", GAP: "gaps", RARE: "level"}
_MOST_LINES = 10
_HOPELESS = 0.2  # A first p-value this far above the level will not come down to it.


class Change(NamedTuple):
    """kind: "level", "spread", "shape", "gaps" or "dependence"; a category's shares count as its level.

    size: in standard deviations of the pooled rows. p_value: allowing for the search over all columns.
    """

    column: str
    kind: str
    size: float
    p_value: float


@dataclass(frozen=True, eq=False, repr=False)
class Shift:
    """p_value: for the hypothesis that both tables are samples of one distribution.

    changes: one for each column that moved, the largest first.
    weights: one for each training row, with mean 1, under which those rows resemble the new ones.
    """

    p_value: float
    shifted: bool
    changes: list[Change]
    weights: Array

    @property
    def columns(self) -> list[str]:
        return [change.column for change in self.changes]

    @property
    def effective_rows(self) -> float:
        """How many equal rows the weighted rows are worth."""
        return float(self.weights.sum() ** 2 / (self.weights @ self.weights))

    def __repr__(self) -> str:
        if not self.shifted:
            return f"No shift was found (p = {self.p_value:.2g})."
        lines = [f"The new rows differ from the training rows (p = {self.p_value:.2g})."]
        for column, kind, size, p_value in self.changes[:_MOST_LINES]:
            lines.append(f"  {printable(column)}: {kind}, size {size:.2f} (p = {p_value:.2g})")
        if len(self.changes) > _MOST_LINES:
            lines.append(f"  and {counted(len(self.changes) - _MOST_LINES, 'more column')}")
        lines.append(f"Weighted, {len(self.weights):,} training rows are worth {self.effective_rows:,.0f}.")
        return "\n".join(lines)


def detect_shift(
    X_train: Any, X_new: Any, *, columns: Columns | None = None, level: float = 0.05, random_state: Any = 0
) -> Shift:
    """Test whether new rows come from the training rows' distribution, by a permutation test.

    It looks at each column's level, spread, shape and gaps, and at the dependence between columns. The
    tables may hold numbers, categories and text, be sparse, or be lists of texts. Rows must be independent.

    columns: which columns are categorical, are text, or are to be ignored.
    level: above this p-value no column is named, and every weight is 1.
    """
    for table in (X_train, X_new):
        refuse_partitions(
            table, "detect_shift", "one partition of each table, if their rows are in random order"
        )
    if not (isinstance(level, float) and 0 < level < 1):
        raise InputError(f"level must be between 0 and 1; got {level!r}.")
    check_seed(random_state)
    rng, train = np.random.default_rng(random_state), _as_table(X_train)
    kinds = _kinds(train, columns or Columns())
    new = aligned(_as_table(X_new), train, kinds)
    most = min(MOST_ROWS, max(20 * min(train.n_rows, new.n_rows), 2000))  # More would add little power.
    tables = [sample_of(table, sample_rows(table.n_rows, most, rng)) for table in (train, new)]
    with own_threads():
        pool = Pool((tables[0], tables[1]), kinds)
        test = _Test(pool, level, rng) if pool.parts else None
        if test is None or test.p_value > level:
            return Shift(1.0 if test is None else test.p_value, False, [], np.ones(train.n_rows))
        weights, unmatched = importance_weights(pool, train, *test.moved(), rng)
    shift = Shift(test.p_value, True, test.changes(train, level), weights)
    if unmatched > 0.25 and unmatched * new.n_rows > 10:
        notify(
            f"About {unmatched:.0%} of the new rows are unlike any training rows, so no weights can make up "
            "for the shift. Ignore columns that must differ, such as dates, or label some new rows."
        )
    return shift


class _Test:
    def __init__(self, pool: Pool, level: float, rng: np.random.Generator) -> None:
        blocks, self.is_new = deal(pool.n_rows[0], pool.n_rows[1], rng)
        self.pool, self.block_size = pool, blocks.shape[1]
        self.sums, joint = pool.sums(blocks), pool.joint_sums(blocks, rng)
        groups = [self.sums] if joint is None else [self.sums, joint.levels, joint.products, joint.waves]
        self.joint, scores = joint, [standardised(sums, self.is_new) for sums in groups]
        # Each round's p-value is exact, so stopping at a large one keeps every level.
        for count in (FIRST_SPLITS, N_SPLITS):
            splits = draw_splits(self.is_new, count, rng)
            self._judge(*(squared_scores(*group, splits) for group in scores))
            if self.p_value > level + _HOPELESS:
                break

    def _judge(self, squares: Array, *joint: Array) -> None:
        pool, self.squares = self.pool, squares
        self.owners, self.evidence = column_evidence(self.squares, pool.owners)
        # A maximum finds one large change, and a sum many small ones. Common changes weigh more.
        levels, spreads = (self.squares[pool.kinds == kind] for kind in (LEVEL, SPREAD))
        statistics = [(self.evidence.max(axis=0), 4), (levels.max(axis=0, initial=0), 4)]
        statistics += [(levels.sum(axis=0), 2), (spreads.sum(axis=0), 1), (self.squares.sum(axis=0), 1)]
        self.pair_squares = self.squares[:0]
        if joint:
            whitened, self.pair_squares, waves = joint
            statistics += [(self.pair_squares.max(axis=0), 3), (self.pair_squares.sum(axis=0), 1)]
            statistics += [(whitened.sum(axis=0), 1), (waves.max(axis=0), 1)]
        observed = np.r_[self.squares[:, 0], self.pair_squares[:, 0]].astype(np.float64)
        self.n_tests = len(observed)
        self.p_value = self._finer(combined(statistics), observed.max())

    def _finer(self, p_value: float, square: float) -> float:
        """Where hardly a shuffle comes close, the bound on the tail says how far out the best feature is."""
        bound = max(2 * self.n_tests * float(np.exp(-float(square) / 2)), 1e-300)
        return min(p_value, bound) if p_value <= 10 / N_SPLITS else p_value

    def moved(self) -> tuple[Array, Array]:
        pairs = np.empty((0, 2), np.intp) if self.joint is None else self.joint.pairs
        single = discoveries(self.squares[:, 0], 0.1)
        # A needless curve makes for wild weights in the tails.
        single = single[(self.pool.kinds[single] != SHAPE) | (self.squares[single, 0] > 12)]
        return single, pairs[discoveries(self.pair_squares[:, 0], 0.02)]

    def _differences(self, sums: Array) -> Array:
        return (sums[self.is_new].mean(axis=0) - sums[~self.is_new].mean(axis=0)) / self.block_size

    def changes(self, table: Table, level: float) -> list[Change]:
        found: dict[int, Change] = {}
        noise = (1 / self.is_new.sum() + 1 / (~self.is_new).sum()) / self.block_size
        squared_sizes = self._differences(self.sums) ** 2
        for owner, p_value in zip(self.owners.tolist(), step_down(self.evidence).tolist()):
            if p_value <= level and owner >= 0:
                own = self.pool.owners == owner
                size = np.sqrt(max((squared_sizes[own] - noise).sum(), squared_sizes[own].max() - noise, 0))
                kind = _KINDS[self.pool.kinds[own][squared_sizes[own].argmax()]]
                p_value = self._finer(p_value, self.squares[own, 0].max())
                found[owner] = Change(table.name(owner), kind, float(size), p_value)
        if self.joint is not None:
            # A column that moved changes its products with all others, which says nothing of those.
            owners = self.pool.owners[self.joint.pairs]
            free = np.flatnonzero(~np.isin(owners, [*found, -1]).any(axis=1))
            p_values = step_down(self.pair_squares[free])
            sizes = np.abs(self._differences(self.joint.products[:, free]))
            for k in sorted(
                np.flatnonzero(p_values <= (level / 5 if found else level)), key=lambda k: -sizes[k]
            ):
                p_value = self._finer(float(p_values[k]), self.pair_squares[free[k], 0])
                for owner in owners[free[k]].tolist():
                    found.setdefault(owner, Change(table.name(owner), "dependence", float(sizes[k]), p_value))
        return sorted(found.values(), key=lambda change: -change.size)


def _as_table(X: Any) -> Table:
    """A list or a series is one column."""
    is_list = isinstance(X, list | tuple) and len(X) > 0 and not np.ndim(X[0])
    if is_list or (len(getattr(X, "shape", ())) == 1 and not hasattr(X, "tocsr")):
        X = np.asarray(X, dtype=object if is_list else None)[:, None]
    return as_table(X).with_whole_entries()


def _kinds(table: Table, columns: Columns) -> dict[int, str | None]:
    kinds: dict[int, str | None] = dict.fromkeys(range(table.n_columns))
    for option, kind in (("categorical", "category"), ("text", "text")):
        kinds |= {table.position(name, option): kind for name in getattr(columns, option, ())}
    for name in columns.ignore:
        kinds.pop(table.position(name, "ignore"), None)
    if not kinds:
        raise InputError("There is no column to compare.")
    return kinds


def aligned(new: Table, train: Table, kinds: dict[int, str | None]) -> Table:
    if new.names is None or train.names is None:
        if new.n_columns != train.n_columns:
            raise InputError(
                f"X_train has {counted(train.n_columns, 'column')} but X_new has {new.n_columns:,}."
            )
        return new
    present = set(new.names)
    if absent := [train.name(j) for j in kinds if train.name(j) not in present]:
        raise InputError(f"X_new lacks {listed(absent)}. To go without, pass columns=Columns(ignore=...).")
    return new if new.names == train.names else new.arranged(train.names)
