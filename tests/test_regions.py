import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import minrisk as mr
from minrisk.assess.regions import plot_regions
from minrisk.errors import InputError


@pytest.fixture(autouse=True)
def _headless():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(101, 3))
    return X, np.where(X @ [2, -1, 1] + rng.normal(size=101) > 0, "yes", "no")


class Recorder:
    classes_ = np.array(["no", "yes"])

    def predict(self, X):
        self.rows = X
        return np.full(X.shape[0], "no")


def legend(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


def caption(figure):
    return figure.axes[0].get_title("left").replace("\n", " ")


def test_each_point_lies_on_the_colour_of_its_prediction(data):
    X = data[0][:, :2]
    y = np.where(X[:, 0] > 2 * X[:, 1], "yes", "no")
    X = X + np.where(y == "yes", 0.3, -0.3)[:, None] * [1, -1]
    ax = plot_regions(mr.LinearClassifier(alpha=1e-3).fit(X, y), X, y, columns=["x1", 0]).axes[0]
    pixels, box = ax.images[0].get_array(), np.reshape(ax.images[0].get_extent(), (2, 2))
    for dots, label in zip(ax.collections, ["no", "yes"], strict=True):
        assert_array_equal(dots.get_offsets(), X[y == label, ::-1])
        across, up = ((X[y == label, ::-1] - box[:, 0]) / np.ptp(box, axis=1) * len(pixels)).astype(int).T
        assert np.allclose(1 - pixels[up, across], (1 - dots.get_facecolor()[0, :3]) / 4)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix, sparse.coo_array])
def test_margins_lie_at_scores_of_one_and_support_vectors_are_ringed(data, convert):
    X, y = data
    model = SVC(kernel="linear").fit(convert(X), y)
    ax = plot_regions(model, convert(X), y).axes[0]
    _, margins = (each for each in ax.collections if isinstance(each, ContourSet))
    for level, path in zip([-1, 1], margins.get_paths(), strict=True):
        rows = np.column_stack([path.vertices, np.full(len(path.vertices), np.median(X[:, 2]))])
        assert_allclose(model.decision_function(rows), level, atol=1e-6)
    assert_array_equal(ax.collections[-1].get_offsets(), X[np.sort(model.support_), :2])


def test_only_training_rows_of_two_classes_are_ringed(data):
    X, y = data
    model = make_pipeline(StandardScaler(), SVC()).fit(X, y)
    assert legend(plot_regions(model, X, y)) == ["no", "yes", "Boundary", "Margins", "Support vectors"]
    assert legend(plot_regions(model, X[:50], y[:50])) == ["no", "yes", "Boundary", "Margins"]
    three = np.digitize(X[:, 0], [-0.5, 0.5])
    assert legend(plot_regions(SVC(kernel="linear").fit(X, three), X, three)) == ["0", "1", "2"]


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.filterwarnings("ignore::minrisk.errors.DataWarning")
def test_a_frame_holds_its_other_columns_at_typical_values(make_frame):
    frame = make_frame(
        {
            "town": ["b", None, None, None, "c", "c"],
            "owner": [True, True, False, True, False, True],
            "age": [30, 40, 50, 60, 70, 80],
            "dose": [1.0, None, 3.0, 2.0, 5.0, 4.0],
            "visits": [9.0, 1.0, None, 2.0, 4.0, 3.0],
        }
    )
    y = ["no", "yes"] * 3
    figure = plot_regions(mr.LinearClassifier(alpha=1.0).fit(frame, y), frame, y)
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == ("age", "dose")
    assert "town = c, owner = True, visits = 3. 5 of 6 rows" in caption(figure)


def test_a_pandas_frame_keeps_its_names_and_types_whatever_its_index(data):
    frame = pd.DataFrame(data[0], index=np.zeros(101))
    frame[3], frame[4] = pd.Categorical(data[1]), pd.date_range("2020", periods=101)
    plot_regions(model := Recorder(), frame, columns=[2, 0])
    assert model.rows.dtypes.equals(frame.dtypes)
    assert (model.rows[1] == frame[1].median()).all()
    assert (model.rows[4] == frame[4].iloc[50]).all()


def test_an_array_may_mix_text_and_numbers():
    plot_regions(model := Recorder(), [["a", 1, 0.5], ["b", 2, None], ["b", 3, 1.5]])
    assert set(model.rows[:, 0]) == {"b"}
    assert model.rows[:, 1:].min() > 0


def test_a_wide_sparse_matrix_stays_sparse():
    rng = np.random.default_rng(0)
    full = np.arange(1.0, 102)[:, None].repeat(2, axis=1)
    X = sparse.hstack([full, sparse.random(101, 50_000, 1e-4, random_state=rng)], "csr")
    assert "and 49,996 more" in caption(plot_regions(model := Recorder(), X, columns=[0, 7]))
    assert model.rows.nnz <= 3 * model.rows.shape[0]
    assert model.rows[:, 1].min() == model.rows[:, 1].max() == 51
    assert model.rows[:, 0].max() == pytest.approx(106)


def test_a_rule_shows_its_rejections_beside_numeric_classes(data):
    X, y = data[0], (data[1] == "yes").astype(int)
    rule = mr.DecisionRule(mr.LinearClassifier(), reject_cost=0.2).fit(X, y)
    assert legend(plot_regions(rule, X, y)) == ["0", "1", "reject"]


def test_many_rows_are_sampled_and_many_classes_are_counted():
    X = np.random.default_rng(0).random((9000, 2))
    y = (X * [6, 5]).astype(int) @ [5, 1]
    figure = plot_regions(GaussianNB().fit(X, y), X, y)
    assert sum(len(dots.get_offsets()) for dots in figure.axes[0].collections) == 2000
    assert (caption(figure), legend(figure)[-1]) == ("2,000 of 9,000 rows are shown.", "and 14 more")


def test_text_is_drawn_as_it_is_on_the_given_axes():
    figure, ax = plt.subplots()
    frame = pd.DataFrame({"$\\a$": [1, 2, 3], "flat": 0.0, "$\\b$": "$\\c$"})
    assert plot_regions(Recorder(), frame, ["_low", "$\\d$\n", None], ax=ax) is figure
    figure.canvas.draw()
    assert set(legend(figure)) == {"no", "_low", "$\\d$\\n", "Unlabelled rows"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"classifier": SVC()}, "fitted classifier"),
        ({"classifier": mr.DecisionRule(SVC())}, "fitted classifier"),
        ({"classifier": GaussianNB().fit(np.eye(3), [0, 1, 1]), "X": np.eye(2)}, "fitted to 3"),
        ({"X": np.ones((2, 1))}, "two numeric columns; X has 1"),
        ({"y": [1]}, "y has 1"),
        ({"columns": "ab"}, "two different"),
        ({"columns": ["a", 0]}, "two different"),
        ({"columns": ["a", "z"]}, "'z', which X lacks"),
        ({"columns": ["a", "text"]}, "'text' must hold numbers"),
        ({"columns": ["a", "empty"]}, "'empty' must hold numbers"),
        ({"ax": "left"}, "Axes"),
    ],
)
def test_bad_input_is_named(change, cause):
    frame = pd.DataFrame({"a": [1, 2], "b": [3, 4], "text": ["u", "v"], "empty": np.nan})
    with pytest.raises(InputError, match=cause):
        plot_regions(**{"classifier": Recorder(), "X": frame} | change)


def test_default_axes_are_columns_that_the_model_reads_as_numbers(rng):
    frame = pd.DataFrame(rng.integers(0, 9, (80, 4)), columns=["id", "code", "a", "b"])
    columns = mr.Columns(ignore=["id"], categorical=["code"])
    model = mr.SVMClassifier(C=1, columns=columns).fit(frame, frame.a > frame.b)
    ax = mr.plot_regions(model, frame).axes[0]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")
