"""Which tasks meet which sizes and forms. Each varies one thing at a time from a usual, C-ordered table."""

from benchmarks.sweep import linear_tasks, model_tasks, process_tasks
from benchmarks.sweep.task import Case

TASKS = {task.name: task for module in (linear_tasks, model_tasks, process_tasks) for task in module.TASKS}

# A word is a size in C order, a form at the usual size, or size/form.
DENSE = "F float32 pandas polars"
PLAN = {
    "ols": f"small usual large {DENSE}",
    "ols-default": "small usual",
    "ridge": "small usual wide csr pandas-mixed",
    "lasso": "small usual wide F csr csc",
    "nnls": "small usual",
    "logistic": f"small usual large {DENSE}",
    "logistic-default": "small usual",
    "logistic-ridge": "small usual wide small/csr csr large/csr csc pandas-mixed polars-mixed",
    "logistic-lasso": "small usual wide csr",
    "logistic-separable": "csr",
    "probit": "small usual",
    "multinomial": "small usual wide float32 csr",
    "multinomial-default": "small usual",
    "multinomial-35": "usual csr",
    "ridge-35": "usual csr",
    "poisson": "small usual small/pandas-mixed pandas-mixed large/pandas-mixed polars-mixed",
    "gamma": "usual",
    "negative-binomial": "small usual",
    "quantile": "small usual large F",
    "huber": "small usual large",
    "hinge": "small usual wide csr large/csr",
    "hinge-dual": "usual",
    "hinge-lasso": "usual csr",
    "squared-hinge": "small usual wide csr",
    "stochastic": "small usual large csr",
    "stochastic-64": "usual",
    "partial-fit": "usual csr",
    "ols-predict": f"small usual large {DENSE} small/pandas csr",
    "logistic-predict": "small usual csr small/pandas-mixed pandas-mixed polars-mixed",
    "multinomial-predict": "small usual F csr",
    "lasso-path": "small usual wide csr",
    "ridge-path": "small usual large wide",
    "logistic-lasso-path": "small usual wide csr pandas-mixed",
    "lasso-cv": "small usual large wide polars",
    "logistic-lasso-cv": "small usual csr",
    "logistic-ridge-cv": "small usual",
    "poisson-lasso-cv": "small pandas-mixed",
    "multinomial-lasso-cv": "small usual",
    "ridge-cv": "small usual wide",
    "poisson-identity-cv": "small",
    "quantile-lasso-cv": "small",
    "bayes-gaussian": f"small usual large wide {DENSE}",
    "bayes-multinomial": "small/csr csr large/csr csc",
    "lda": "small usual large F pandas",
    "qda": "small usual large polars",
    "svm-rbf": "small usual large wide",
    "svm-rbf-predict": "small usual",
    "svm-rbf-cv": "small usual",
    "svm-linear-cv": "small usual",
    "svm-linear-cv-60": "usual",
    "subset-best": "small usual large",
    "subset-forward": "usual",
    "subset-backward": "usual",
    "subset-logistic-cv": "small usual",
    "loess-1d": "small usual large",
    "loess-2d": "small usual",
    "local-classifier-cv": "small usual",
    "additive": "small usual",
    "auto-classifier": "small usual",
    "auto-regressor": "small",
    "bag-ridge": "small usual large",
    "bag-neighbours": "small usual",
    "bag-neighbours-default": "usual",
    "bag-trees": "usual",
    "bias-variance": "small usual",
    "compare": "small usual",
    "calibrate": "small usual",
    "shift": "small usual",
    "minimize": "usual",
    "command-fit": "small/csv csv",
    "command-fit-parquet": "parquet",
    "command-predict": "csv",
    "command-evaluate": "csv",
    "command-show": "small/csv",
    "first-logistic": "small usual",
    "first-lasso": "small",
    "first-bayes": "usual",
}


def case(name: str, word: str) -> Case:
    is_size = word in ("small", "usual", "large", "wide")
    size, form = word.split("/") if "/" in word else (word, "C") if is_size else ("usual", word)
    return Case(TASKS[name], size, form)


CASES = {c.name: c for name, words in PLAN.items() for c in (case(name, word) for word in words.split())}
