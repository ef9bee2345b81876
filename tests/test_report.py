"""The HTML report: what it says, what it keeps out, and how it lays out in a browser."""

import html
import json
import os
import re
import shutil
import subprocess
from datetime import date, timedelta
from html.parser import HTMLParser
from urllib.parse import unquote

import numpy as np
import polars as pl
import pytest
from command_line import FIT_LINEAR, LOAN_COSTS, as_json, error_of, loans, run, saved, succeed, written
from numpy.testing import assert_allclose

import minrisk as mr
from minrisk.app.options import MODELS
from minrisk.app.report import files, scales
from minrisk.assess.dependence import partial_dependence, word_effects
from minrisk.assess.residuals import Residuals
from minrisk.assess.validation import cross_validate

SCRIPT, IMAGE = "<script>alert(1)</script>", '"><img src=x onerror=alert(2)>'
DOLLARS, MARKUP, ESCAPE = r"$\frac{1$ or $2", "[bold red]{{ 7*7 }}[/]", "\x1b[31mred\u202e"
SPELT_ESCAPE = r"\x1b[31mred\u202e"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.source, self.tags, self.attributes, self.pieces = path.read_text("utf-8"), set(), [], []
        self.feed(self.source)
        self.text = re.sub(r"\s+", " ", "".join(self.pieces))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes
        self.pieces.append(" " * (tag != "wbr"))

    def handle_data(self, data):
        self.pieces.append(data)

    def figures(self):
        found = re.findall(r"<figure>\s*<h3>(.*?)</h3>(.*?)</figure>", self.source, re.DOTALL)
        return {html.unescape(title): body for title, body in found}

    def rungs(self, title):
        """The values of a figure of levels or words, by label."""
        found = re.findall(r'<span>(.*?)</span><div style.*?aria-label="(.*?)"', self.figures()[title])
        return {html.unescape(label): float(values.split()[0]) for label, values in found}


def report_on(frame, folder, *options):
    table, report = saved(frame, folder / "table.csv"), folder / "report.html"
    succeed(*FIT_LINEAR, table, *options, "--report", report)
    page = Page(report)
    assert not re.search(r"\b(nan|inf)\b", " ".join(value or "" for _, value in page.attributes))
    return page


def hostile(n_rows=150):
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=n_rows), rng.choice([IMAGE, DOLLARS, ESCAPE, "long" * 30], n_rows)
    is_one = 2 * x + 2 * (level == IMAGE) > rng.logistic(size=n_rows)
    columns = {
        SCRIPT: x,
        MARKUP: level,
        DOLLARS: x + rng.normal(size=n_rows),
        "wide" * 30: rng.random(n_rows),
    }
    return pl.DataFrame(columns | {"</title><b>y": np.where(is_one, "<i>$a$", "[/]$^$")})


def messages(n_rows=200):
    rng = np.random.default_rng(0)
    is_spam = rng.random(n_rows) < 0.4
    filler = [" ".join(rng.choice([f"w{k}" for k in range(40)], 8)) for _ in range(n_rows)]
    text = [f"{words} {'prize' if spam else 'lunch'}" for words, spam in zip(filler, is_spam)]
    text[np.argmax(is_spam)] += " secret" * 9
    return pl.DataFrame(
        {"text": text, "label": np.where(is_spam ^ (rng.random(n_rows) < 0.05), "spam", "ham")}
    )


@pytest.mark.parametrize("model", [*MODELS, "svm --kernel rbf --C 1"])
def test_every_model_has_a_self_contained_report_with_its_effects(model, tmp_path):
    frame = loans(150).select("income", "region", "risk")
    page = report_on(frame, tmp_path, "--target", "risk", "--model", *model.split())
    assert "On rows that it had not seen, the model does better" in page.text
    assert {"income", "Probability of 'good'", "Error by threshold"} <= set(page.figures())
    assert "Change in" in page.figures()["income"]
    assert ("(chosen)" in page.text) == (model == "auto")
    if model in ("ridge", "lasso", "subset", "svm"):
        assert any(title.startswith("Loss by") for title in page.figures())
    assert not page.tags & {"script", "link", "img", "iframe", "object"}
    assert all(value.startswith("#") for name, value in page.attributes if name in ("href", "src"))
    assert not re.search(r"url\(|@import|https?:", page.source)


def test_the_report_has_the_figures_of_the_record_and_the_costs_in_words(tmp_path):
    options = "--target", "risk", "--costs", written(LOAN_COSTS, tmp_path / "costs.csv")
    page = report_on(loans(), tmp_path, *options)
    cost = as_json(*FIT_LINEAR, tmp_path / "table.csv", *options)["validation"]["cost"]
    assert f"cost {cost['model']['mean']:.3g} per row" in page.text
    assert f"always deciding 'bad', costs {cost['constant']['mean']:.3g}." in page.text
    assert "deciding 'good' costs 5" in page.text
    assert "break-even, 0.8333" in page.figures()["Cost by threshold"]


def test_levels_are_drawn_at_their_means_and_follow_the_positive_class(tmp_path):
    frame = loans().select("region", "income")
    means = dict(frame.group_by("region").agg(pl.col("income").mean() - frame["income"].mean()).rows())
    assert report_on(frame, tmp_path, "--target", "income").rungs("region") == pytest.approx(means, rel=0.01)
    good, bad = (report_on(loans(), tmp_path, "--target", "risk", "--positive", c) for c in ("good", "bad"))
    assert good.rungs("region")["west"] == -bad.rungs("region")["west"] < 0
    assert "log-odds of bad" in bad.text
    assert "Probability of 'bad'" in bad.figures()


def test_noise_is_not_called_a_gain_and_a_leak_is_pointed_out_first(tmp_path, rng):
    frame = pl.DataFrame({"x": rng.normal(size=200), "y": rng.normal(size=200)})
    assert "not measurably better" in report_on(frame, tmp_path, "--target", "y").text
    leaky = frame.with_columns(copy=2 * pl.col("y") + 1e-3 * rng.normal(size=200))
    source = report_on(leaky, tmp_path, "--target", "y", "--model", "auto").source
    assert source.index("may give the target away") < source.index("<main>")


def test_dates_pairs_and_residuals_are_drawn(tmp_path, rng):
    a, b, days = rng.normal(size=300), rng.normal(size=300), rng.integers(0, 1500, 300)
    day = [date(2020, 1, 1) + timedelta(int(k)) for k in days]
    frame = pl.DataFrame({"a": a, "b": b, "day": day, "y": a * b + days / 500 + rng.normal(size=300)})
    figures = report_on(frame, tmp_path, "--target", "y", "--formula", "a * b + day").figures()
    assert ">2022<" in figures["day"]
    assert "cell" in figures["b and a"]
    assert {"Truth against prediction", "Residuals against prediction"} <= set(figures)
    page = report_on(frame, tmp_path, "--target", "y", "--loss", "quantile:0.9")
    assert "Truth against prediction" not in page.figures()
    assert 85 < float(re.search(r"([\d.]+)% of rows are at or below", page.text)[1]) < 95


@pytest.mark.parametrize("model", ["ridge", "naive-bayes"])
def test_text_models_plot_telling_words_but_no_rare_ones(model, tmp_path):
    page = report_on(messages(), tmp_path, "--target", "label", "--model", model, "--text", "text")
    spam, ham = (page.rungs(f"Words that point to {name!r}") for name in ("spam", "ham"))
    assert (next(iter(spam)), next(iter(ham))) == ("prize", "lunch")
    assert "secret" not in spam
    assert not any(text in page.text for text in messages()["text"])


def test_the_page_holds_no_rows_even_where_the_model_does(tmp_path, rng):
    sizes = []
    for n_rows in (200, 1000):
        x = rng.uniform(1000, 2000, n_rows).round(3)
        frame = pl.DataFrame({"id": [f"person{k}" for k in range(n_rows)], "x": x})
        frame = frame.with_columns(y=x + 200 * rng.normal(size=n_rows) > 1500)
        page = report_on(frame, tmp_path, "--target", "y", "--model", "svm", "--kernel", "rbf", "--C", "1")
        assert not any(word in page.source for word in ("person1", *(f"{value:.3f}" for value in x)))
        sizes.append(len(page.source))
    assert sizes[1] < 1.3 * sizes[0]


@pytest.mark.parametrize("model", ["auto", "linear", "lda"])
def test_markup_in_names_stays_text_in_the_report_and_the_terminal(model, tmp_path):
    table, out, report = saved(hostile(100), tmp_path / "t.csv"), tmp_path / "m", tmp_path / "r.html"
    fit = "fit", table, "--target", "</title><b>y", "--model", model, "--out", out
    for command in (fit, ("evaluate", out, table)):
        result, page = succeed(*command, "--report", report), Page(report)
        assert not page.tags & {"script", "img", "b", "i"}
        assert not any(name.startswith("on") for name, _ in page.attributes)
        assert not {"\x1b", "\u202e"} & set(page.source + result.out + result.err)
        assert all(name in page.text for name in (SCRIPT, MARKUP, DOLLARS, "<i>$a$"))
        assert "<i>$a$" in result.out
    assert all(name in succeed("show", out).out for name in (SCRIPT, MARKUP, DOLLARS))
    if model in ("linear", "lda"):
        assert {IMAGE, DOLLARS, SPELT_ESCAPE} <= set(page.rungs(MARKUP))


def test_markup_in_names_stays_text_in_matplotlib(tmp_path):
    import matplotlib
    import matplotlib.pyplot as plt

    X, y = hostile()[:, :3].filter(pl.col(MARKUP).str.len_chars() < 50), hostile()[:, -1]
    y = y.filter(hostile()[MARKUP].str.len_chars() < 50)
    model = mr.LinearClassifier(penalty="lasso").fit(X, y)
    figures = model.plot_effects(X), model.path_.plot(), cross_validate(model, X, y, cv=2).evaluation.plot()
    for figure, names in zip(figures, ([SCRIPT, MARKUP, DOLLARS], [SCRIPT], ["<i>$a$", "[/]$^$"])):
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            figure.savefig(tmp_path / "figure.svg")
        plt.close(figure)
        drawn = re.findall(r"<text[^>]*>([^<]*)</text>", (tmp_path / "figure.svg").read_text("utf-8"))
        assert set(names) <= set(map(html.unescape, drawn))


def test_evaluate_reports_on_new_rows_and_on_models_from_python(tmp_path):
    frame, model, report = loans().drop("branch"), tmp_path / "m", tmp_path / "r.html"
    mr.save(mr.NaiveBayes().fit(frame.drop("risk"), frame["risk"]), model)
    new = saved(loans(seed=1), tmp_path / "new.csv")
    record = as_json("evaluate", model, new, "--target", "risk", "--report", report)
    assert "On these rows, the model does better" in Page(report).text
    assert f"It gets {record['cost']['model']['mean']:.1%} of rows wrong" in Page(report).text
    succeed(*FIT_LINEAR, new, "--target", "risk", "--out", model)
    succeed("evaluate", model, new, "--report", report)
    assert "seem to be the training rows" in Page(report).text
    moved = saved(loans().with_columns(pl.col("income") + 20), tmp_path / "moved.csv")
    succeed("evaluate", model, moved, "--report", report)
    assert Page(report).source.index("has shifted") < Page(report).source.index("<main>")


def test_a_report_path_is_refused_before_the_table_is_read(tmp_path):
    fit, table = (*FIT_LINEAR, "absent.csv", "--target", "y"), written("x,y\n", tmp_path / "t.html")
    assert "is a folder" in error_of(*fit, "--report", tmp_path)
    assert "cannot be written" in error_of(*fit, "--report", tmp_path / "absent" / "r.html")
    assert "ends in .html" in error_of(*fit, "--report", tmp_path / "r.csv")
    assert "other output" in error_of(*fit, "--report", tmp_path / "r.html", "--out", tmp_path / "r.html")
    assert "--report" in error_of(*FIT_LINEAR, table, "--target", "y", "--report", table)
    assert table.read_text() == "x,y\n"


def test_a_failing_report_loses_neither_the_model_nor_the_results_nor_the_older_report(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "render", lambda *_: 1 / 0)
    table, report = saved(loans(), tmp_path / "t.csv"), written("older", tmp_path / "r.html")
    result = run(*FIT_LINEAR, table, "--target", "risk", "--out", tmp_path / "m", "--report", report)
    assert (result.status, report.read_text()) == (2, "older")
    assert "best constant" in result.out
    assert "was not written" in result.err
    assert mr.load(tmp_path / "m").classes_.tolist() == ["bad", "good"]


def test_the_demo_replaces_only_its_own_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mine = written("mine", tmp_path / "minrisk-demo.html")
    for _ in range(2):
        assert "minrisk-demo-2.html" in succeed("demo").err
    assert (mine.read_text(), len(os.listdir())) == ("mine", 2)
    assert "worst radius" in Page(tmp_path / "minrisk-demo-2.html").figures()
    monkeypatch.setattr(files, "render", lambda *_: 1 / 0)
    assert "No report was written" in succeed("demo").err


def test_partial_dependence_recovers_a_linear_models_own_effects():
    X, y = loans().select("income", "region"), loans()["risk"]
    model = mr.LinearClassifier().fit(X, y)
    for own, read_off in zip(model.effects(X), partial_dependence(model, X), strict=True):
        (axis,), (other,) = own.axes, read_off.axes
        expected = own.values if axis.has_levels else np.interp(other.points, axis.points, own.values)
        assert (own.name, own.scale) == (read_off.name, read_off.scale)
        assert_allclose(read_off.values, expected, atol=0.03)


def test_partial_dependence_needs_only_predictions_and_finds_the_columns_of_a_wide_table(rng):
    X = pl.DataFrame(rng.normal(size=(300, 90)))

    class Parabola:
        schema_ = mr.LinearRegressor().fit(X, X["column_0"]).schema_

        def predict(self, rows):
            return (rows["column_80"] + 1).to_numpy() ** 2

    first, second, *_ = partial_dependence(Parabola(), X)
    assert (first.name, second.strength) == ("column_80", pytest.approx(0, abs=1e-12))
    assert np.ptp(first.values - (first.axes[0].points + 1) ** 2) < 1e-9


def test_a_words_push_is_its_coefficient_where_it_occurs_once():
    X, y = messages().select("text"), messages()["label"]
    model = mr.LinearClassifier(penalty="ridge", alpha=0.01, columns=mr.Columns(text=["text"])).fit(X, y)
    (words,) = word_effects(model, X)
    k = words.words.tolist().index("prize")
    assert words.pushes[0, k] == pytest.approx(model.coef_[0, model.terms_.index("text[prize]")])
    assert words.rows[k] == X["text"].str.contains("prize").sum()


def test_residuals_are_held_out_and_their_bins_respect_weights(rng):
    X, y = rng.normal(size=(400, 30)), rng.normal(size=400)
    result = cross_validate(mr.LinearRegressor(), X, y)
    assert np.mean(result.residuals.values**2) == pytest.approx(result.loss.model.mean)
    predicted, weights = np.repeat([1.0, 2.0], 200), rng.integers(0, 4, 400)
    bins = Residuals(predicted, y, weights.astype(float), None).bins()
    for k, level in enumerate((1, 2)):
        repeated = np.repeat(y - level, weights * (predicted == level))
        assert bins.mean[k] == pytest.approx(repeated.mean())
        assert bins.quantiles[k, 2] == pytest.approx(np.quantile(repeated, 0.5, method="inverted_cdf"))


def test_ticks_say_where_they_stand_at_any_size(rng):
    for _ in range(300):
        low = rng.choice([0, 1, -1]) * 10 ** rng.uniform(-9, 14)
        values = np.array([low, low + (abs(low) or 1) * 10 ** rng.uniform(-6, 6)])
        scale = scales.suiting("", values)
        assert scale.placed_ticks()
        for place, label in scale.placed_ticks():
            value = float(label.replace("k", "e3").replace("M", "e6").replace("bn", "e9"))
            assert scale(value) == pytest.approx(place, abs=0.02)


MEASURE = """<script>onload = () => {
  const results = [...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
    const box = node => node.getBoundingClientRect();
    const labels = all("svg text").map(box), figures = all("figure").map(box);
    const overlap = (a, b) => a !== b && Math.min(a.right, b.right) > Math.max(a.left, b.left) + 1
      && Math.min(a.bottom, b.bottom) > Math.max(a.top, b.top) + 1;
    return {
      spill: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      collisions: labels.filter(a => labels.some(b => overlap(a, b))).length,
      smallest: Math.min(...labels.map(label => label.height)),
      narrowest: Math.min(...figures.map(figure => figure.width)),
      columns: new Set(figures.map(figure => figure.left)).size,
      title: page.title,
    };
  });
  document.body.textContent = "RESULTS" + encodeURIComponent(JSON.stringify(results)) + "RESULTS";
}</script>"""


def chromium(folder, *args):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync no-pdf-header-footer"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={folder}", *args]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


@pytest.mark.skipif(shutil.which("chromium") is None, reason="Chromium is not installed.")
def test_the_report_fits_a_phone_and_a_desk_and_prints(tmp_path):
    page = report_on(hostile(), tmp_path, "--target", "</title><b>y", "--model", "lasso")
    frames = (f'<iframe width="{w}" srcdoc="{html.escape(page.source)}"></iframe>' for w in (340, 1200))
    harness = written('<meta charset="utf-8">' + "".join(frames) + MEASURE, tmp_path / "harness.html")
    dump = chromium(tmp_path / "screen", "--dump-dom", harness.as_uri())
    phone, desk = json.loads(unquote(dump.split("RESULTS")[1]))
    for layout in (phone, desk):
        assert (layout["spill"], layout["collisions"], layout["title"]) == (0, 0, "Predicting </title><b>y")
        assert layout["smallest"] >= 11
        assert layout["narrowest"] >= 280
    assert phone["columns"] == 1 < desk["columns"]
    chromium(tmp_path / "print", f"--print-to-pdf={tmp_path / 'r.pdf'}", (tmp_path / "report.html").as_uri())
    assert 2 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "r.pdf").read_bytes())) <= 6
