"""The sections on how the model was chosen: the candidates, and the complexity curve."""

from typing import Any

import numpy as np

from minrisk.app.records import Record
from minrisk.app.report import scales
from minrisk.app.report.blocks import Chart, Grid, Ladder, Section
from minrisk.app.wording import candidate_rows
from minrisk.selection.path import Path

_MOST_SMOOTHS = 30


def candidates_section(record: Record) -> Section:
    title = "The candidates"
    if not (auto := record.get("auto")):
        return Section(title, [])
    names = [each["name"] for each in auto["candidates"]]
    guide = (
        "They run from the simplest to the most complex. These losses made the choice, so they flatter the "
        "winner a little; the figures at the top of the page come from rows that took no part in it."
    )
    rows = [[f"{name} ({mark})" if mark else name, *figures] for mark, name, *figures in candidate_rows(auto)]
    return Section(title, [auto["reason"], Grid(rows, "<>>>", 1 + names.index(auto["chosen"])), guide])


def complexity_section(model: Any, record: Record) -> Section:
    offered = (getattr(model, name, None) for name in ("path_", "gamma_path_"))
    paths = list({path.knob: path for path in offered if path is not None}.values())
    figures: list[Any] = [_path_chart(path) for path in paths]
    texts = []
    if paths:
        texts.append(
            "A more complex model fits its training rows better. On held-out rows the loss stops "
            "falling, or rises, where the model starts to fit noise."
        )
    if record.get("auto") and not paths:
        figures.append(_candidates_ladder(record["auto"]))
    if freedom := getattr(model, "edf_", None):
        figures.append(_freedom_ladder(freedom))
        texts.append(
            "Each smooth term was given as much freedom as the data support. A straight line has 1 degree of "
            "freedom, and a term near 0 has been smoothed away."
        )
    idle = "This model has no setting that was tuned, so there is no curve to draw."
    return Section("How complex the model is", [*texts, figures] if figures else [idle])


def _path_chart(path: Path) -> Chart:
    order = np.argsort(path.values)
    x, train = np.asarray(path.values, dtype=np.float64)[order], path.train_loss[order]
    is_whole = bool(np.all(x % 1 == 0))
    along = scales.suiting(path.knob, x, is_whole) if path.subsets is None else None
    along = along or scales.linear("Number of columns", x, is_whole=True)
    held, se = (None if values is None else values[order] for values in (path.cv_loss, path.cv_se))
    losses = [train]
    if held is not None:  # A fit that ran wild must not flatten the part where the choice is made.
        reach = 0.0 if se is None else np.nan_to_num(se)
        losses += [held - reach, np.minimum(held + reach, 3 * max(np.nanmin(held), np.nanmax(train)))]
    chart = Chart(
        f"Loss by {path.knob}",
        along.reversed() if train[-1] > train[0] else along,
        scales.linear(f"Mean {path.loss_name}", *losses),
        "Simpler models, which follow the training rows less closely, are on the left.",
    )
    chart.line(x, train, "grey", "training")
    if held is not None:
        if se is not None:
            chart.band(x, held - se, held + se, "s0")
        chart.line(x, held, "s0", "held out" + ", ± 1 standard error" * (se is not None))
    if path.chosen is not None:
        chosen, by = path.values[path.chosen], f" by {path.criterion_name}" * (path.criterion is not None)
        chart.upright(chosen, "dotted", f"chosen{by}: {scales.number(chosen)}")
    return chart


def _candidates_ladder(auto: Record) -> Ladder:
    names = [each["name"] for each in auto["candidates"]]
    loss, se = (
        np.array([each[key] for each in auto["candidates"]], dtype=np.float64)
        for key in ("loss", "loss_gap_se")
    )
    ladder = Ladder(
        "Held-out loss, from simple to complex",
        scales.linear(f"Mean {auto['loss_name']}", loss - se, loss + se, loss),
        names,
        "The chosen model is orange. Bars are one standard error of the gap to the best.",
        origin=np.nanmin(loss),
    )
    return ladder.points(loss, ["s1" if name == auto["chosen"] else "s0" for name in names], se)


def _freedom_ladder(freedom: dict[str, float]) -> Ladder:
    names = sorted(freedom, key=lambda name: -freedom[name])[:_MOST_SMOOTHS]
    values = np.array([freedom[name] for name in names])
    caption = f"The freest {len(names)} of {len(freedom):,} terms." * (len(names) < len(freedom))
    scale = scales.linear("Effective degrees of freedom", 0, 1, values)
    return Ladder("Freedom of each smooth term", scale, names, caption).points(values, "s0")
