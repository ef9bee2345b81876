"""Both sides of each row of the manual's tables of equivalents give the same result."""

import io
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from every_estimator import answers
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils import all_estimators

import minrisk as mr

PAGE = (Path(__file__).parents[1] / "docs" / "coming-from.md").read_text(encoding="utf-8")

R_PROGRAM = """
d <- read.csv(file("stdin")); x <- as.matrix(d[-1])
invisible(capture.output(m <- tryCatch({call}, packageNotFoundError = function(e) quit(status = 77))))
answer <- switch(class(m)[1],
    elnet = , lognet = predict(update(m, thresh = 1e-14), x, type = "response"),
    lda = , qda = predict(m, d)$posterior[, 2],
    naiveBayes = predict(m, x, type = "raw")[, 2],
    fitted(m))
cat(format(as.vector(answer), digits = 15), sep = "\\n")
"""


def rows_of(library):
    table = re.search(rf"^\| {library} \| minrisk \|\n.*\n((?:\|.*\n)+)", PAGE, re.M)[1]
    rows = [re.fullmatch(r"\| `(.+)` \| `(.+)` \|", line).groups() for line in table.splitlines()]
    return pytest.mark.parametrize(("theirs", "ours"), rows, ids=[theirs for theirs, _ in rows])


@pytest.fixture(scope="module")
def names():
    """What the page's calls refer to. Columns differ in scale, so that standardising matters."""
    rng, n = np.random.default_rng(0), 203
    X = pd.DataFrame(rng.uniform(0, [1, 5, 20], (n, 3)) * (rng.random((n, 3)) < 0.9), columns=list("abc"))
    y = pd.Series(rng.gamma(3, np.exp(0.8 + X.a - 0.1 * X.b) / 3), name="y")
    data = X.assign(y=y, g=rng.choice(list("uvw"), n))
    tables = {"n": n, "X": X, "y": y, "A": sm.add_constant(X), "data": data, "counts": y.round()}
    tables |= {"w": rng.uniform(0.5, 2, n), "ids": rng.integers(30, size=n)}
    tools = {"mr": mr, "np": np, "sm": sm, "smf": smf, "KFold": KFold, "make_pipeline": make_pipeline}
    return dict(all_estimators()) | tools | tables


@rows_of("scikit-learn")
def test_scikit_learn_predicts_the_same(names, theirs, ours):
    peer, model, X = eval(theirs, names), eval(ours, names), names["X"]
    peer.set_params(**{name: 1e-8 for name in peer.get_params() if name.endswith("tol")})
    y = names["y"] > 3 if is_classifier(model) else names["y"]
    assert_allclose(answers(model.fit(X, y), X), answers(peer.fit(X, y), X), atol=2e-4)


@rows_of("statsmodels")
def test_statsmodels_gives_the_same_coefficients_and_standard_errors(names, theirs, ours):
    peer, summary = eval(theirs, names), eval(ours, names).summary()
    for own, expected in ((summary.coef, peer.params), (summary.se, peer.bse)):
        assert_allclose(np.sort(own, axis=None), np.sort(expected, axis=None), rtol=1e-4, atol=1e-7)


@pytest.mark.skipif(shutil.which("Rscript") is None, reason="R is not installed.")
@rows_of("R")
def test_r_predicts_the_same(names, theirs, ours):
    X, y, command = names["X"], names["y"], ["Rscript", "-e", R_PROGRAM.format(call=theirs).strip()]
    done = subprocess.run(command, input=X.set_index(y).to_csv(), capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("The R package is not installed.")
    assert done.returncode == 0, done.stderr
    model = eval(ours, names).fit(X, y > 3 if "y > 3" in theirs else y.round() if "round" in theirs else y)
    own = model.predict_proba(X)[:, 1] if is_classifier(model) else model.predict(X)
    assert_allclose(own, np.loadtxt(io.StringIO(done.stdout)), atol=1e-4)
