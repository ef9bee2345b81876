import io
import math
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from minrisk.errors import InputError
from minrisk.plots.solvers import plot_histories, plot_tracks

# Matplotlib 3.10 calls pyparsing by names that have since been deprecated.
pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning:(matplotlib|pyparsing)")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def bowl(v):
    return v[0] ** 2 + 3 * v[1] ** 2


def descent(n_steps, rate=0.5, **fields):
    points = np.outer(float(rate) ** np.arange(n_steps + 1), [2, 1])
    history = {"values": bowl(points.T), "seconds": 1e-3 * np.arange(n_steps + 1), "points": points}
    return SimpleNamespace(**history | fields)


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure


def test_histories_show_the_distance_above_the_minimum_for_every_kind_of_run():
    history = descent(5)
    runs = {"a": history, "b": SimpleNamespace(history=history), "c": SimpleNamespace(history_=history)}
    by_step, by_time = plot_histories(runs, minimum=-1).axes
    assert (by_step.get_yscale(), by_step.get_xscale(), len(by_step.lines)) == ("log", "linear", 3)
    for line in by_time.lines:
        assert_allclose(line.get_xydata().T, [history.seconds, history.values + 1])


def test_a_short_run_stays_visible_beside_a_long_one_and_one_that_diverges():
    figure = drawn(
        plot_histories({"short": descent(5), "long": descent(5000, 0.99), "wild": descent(500, 2)})
    )
    for ax in figure.axes:
        start, *_, end = (ax.transData + ax.transAxes.inverted()).transform(ax.lines[0].get_xydata())
        assert np.all(np.abs(end - start) > 0.1)


@pytest.mark.parametrize(
    "run", [descent(0), descent(3, seconds=np.full(4, np.nan)), descent(3, values=[1, 1, np.inf, np.nan])]
)
def test_degenerate_histories_are_drawn(run):
    drawn(plot_histories({"run": run}))
    drawn(plot_tracks(bowl, {"run": run}))


def test_names_stay_text():
    runs = {"$\\wrong$": descent(2), "_two\nlines": descent(3)}
    for figure in (plot_histories(runs), plot_tracks(bowl, runs)):
        names = [text.get_text() for text in drawn(figure).legends[0].get_texts()]
        assert names[:2] == ["$\\wrong$", "_two\\nlines"]


def test_tracks_lie_over_contours_with_the_outside_shaded():
    run, right_half = descent(5), SimpleNamespace(contains=lambda point: point[0] >= 0)
    (ax,) = drawn(plot_tracks(bowl, {"run": run}, right_half, limits=[(-1, 3), (-2, 2)])).axes
    track, start, end = (line.get_xydata() for line in ax.lines)
    assert_array_equal(track, run.points)
    assert_array_equal([*start, *end], run.points[[0, -1]])
    contours, shade = ax.collections
    assert_allclose(bowl(contours.get_paths()[5].vertices.T), contours.levels[5], rtol=0.01)
    assert_allclose(shade.get_paths()[0].get_extents().extents, [-1, -2, 0, 2], atol=0.02)


def test_a_diverging_track_leaves_the_picture_and_f_may_be_undefined_in_places():
    runs = {"calm": descent(20), "wild": descent(300, -2)}
    (ax,) = drawn(plot_tracks(lambda v: math.log(v[0]) + np.log(v[1]), runs)).axes
    assert np.abs(ax.get_xlim()).max() < 10


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: plot_histories({}), "one or more names"),
        (lambda: plot_histories([descent(2)]), "one or more names"),
        (lambda: plot_histories({"unfitted": object()}), "'unfitted' has no history"),
        (lambda: plot_histories({"run": descent(2)}, minimum=np.nan), "finite number"),
        (lambda: plot_tracks(bowl, {"run": descent(2, points=None)}), "did not keep"),
        (lambda: plot_tracks(bowl, {"run": descent(2, points=np.ones((3, 5)))}), "'run' has 5"),
        (lambda: plot_tracks(bowl, {"run": descent(2)}, limits=(1, 0, 0, 1)), "limits must"),
        (lambda: plot_tracks(np.sin, {"run": descent(2)}), "one number"),
        (lambda: plot_tracks(lambda v: np.nan, {"run": descent(2)}), "not finite anywhere"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
