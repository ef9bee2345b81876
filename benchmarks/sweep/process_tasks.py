"""Fresh processes: the commands, and a library's first call. Peers are the scripts a user would write."""

import sys
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.job import Call, Contender
from benchmarks.jobs.startup import run
from benchmarks.sweep.tables import Posed
from benchmarks.sweep.task import Task

READ = "import joblib, polars as pl; X = pl.read_{form}('table.{form}'); y = X.drop_in_place('y');"
FIT = (
    "from sklearn import compose, linear_model, pipeline, preprocessing as p;"
    "coding = compose.make_column_transformer((p.OneHotEncoder(), [c for c in X.columns if c[0] == 'c']),"
    " remainder=p.StandardScaler());"
    "joblib.dump(pipeline.make_pipeline(coding, linear_model.LogisticRegression()).fit(X, y), 'peer')"
)
PREDICT = "X.with_columns(p=joblib.load('peer').predict_proba(X)[:, 1]).write_{form}('out.{form}')"
EVALUATE = "from sklearn.metrics import log_loss; log_loss(y, joblib.load('peer').predict_proba(X))"
SHOW = "import joblib; print(joblib.load('peer')[-1].coef_)"
OUR_FIT = "fit table.{form} --target y --model linear --out model.minrisk"
LOAD = "import numpy as np; X, y = np.load('X.npy'), np.load('y.npy');"


def command(form: str, line: str) -> Call:
    return partial(run, [sys.executable, "-m", "minrisk", *line.format(form=form).split()])


def script(form: str, code: str) -> Call:
    return partial(run, [sys.executable, "-c", code.format(form=form)])


def on_file(name: str, line: str, code: str, form: str) -> Task:
    def prepare(runner: partial, text: str, fit: str, problem: Posed, tol: None) -> Call:
        getattr(problem.X.with_columns(y=problem.y), f"write_{form}")(f"table.{form}")
        if text != fit:
            runner(fit)()
        return runner(text)

    ours = Contender("minrisk", partial(prepare, partial(command, form), line, OUR_FIT), is_peer=False)
    theirs = Contender("Polars and sklearn", partial(prepare, partial(script, form), code, READ + FIT))
    return Task(name, 2, ours, [theirs])


def first_call(name: str, ours: str, theirs: str) -> Task:
    def prepare(code: str, problem: Posed, tol: None) -> Call:
        np.save(Path("X.npy"), problem.X)
        np.save(Path("y.npy"), problem.y)
        return script("", f"{LOAD} {code}.fit(X, y).predict(X)")

    minrisk = Contender("minrisk", partial(prepare, f"import minrisk as mr; mr.{ours}"), is_peer=False)
    module, call = theirs.split(".", 1)
    code = f"from sklearn import {module}; {module}.{call}"
    return Task(f"first-{name}", 2, minrisk, [Contender("sklearn", partial(prepare, code))])


TASKS = (
    on_file("command-fit", OUR_FIT, READ + FIT, "csv"),
    on_file("command-fit-parquet", OUR_FIT, READ + FIT, "parquet"),
    on_file("command-predict", "predict model.minrisk table.csv --out out.csv", READ + PREDICT, "csv"),
    on_file("command-evaluate", "evaluate model.minrisk table.csv", READ + EVALUATE, "csv"),
    on_file("command-show", "show model.minrisk", SHOW, "csv"),
    first_call("logistic", "LinearClassifier()", "linear_model.LogisticRegression()"),
    first_call("lasso", "LinearRegressor(penalty='lasso')", "linear_model.LassoCV()"),
    first_call("bayes", "NaiveBayes()", "naive_bayes.GaussianNB()"),
)
