"""What a fresh process loads, and that the libraries it skipped still work."""

import subprocess
import sys

from command_line import loans

SKIPPED = "assert not {'scipy.stats', 'scipy.optimize', 'pandas', 'formulaic', 'numba'} & set(sys.modules)\n"
FIT = """
import sys, numpy as np, minrisk as mr
X = np.random.default_rng(0).normal(size=(50, 3))
mr.LinearClassifier().fit(X[:, 1:], X[:, 0] > 0).summary()
"""
USE_THEM = """
import numpy.testing, pandas, scipy.stats
from sklearn.linear_model import Ridge
from sklearn.utils import fixes
for module in (numpy.testing, pandas, scipy.stats):
    assert type(module) is type(sys) and module is sys.modules[module.__name__]
assert fixes.pd.DataFrame is pandas.DataFrame
frame = pandas.DataFrame(X, columns=list("abc"))
assert list(Ridge().fit(frame, X[:, 0]).feature_names_in_) == list("abc")
numpy.testing.assert_array_equal(scipy.stats.rankdata([5, 1]), [2, 1])
"""


def test_a_small_fit_skips_slow_imports_and_leaves_them_whole():
    subprocess.run([sys.executable, "-c", FIT + SKIPPED + USE_THEM], check=True)


def test_a_stand_in_that_is_used_while_importing_gives_the_real_module(tmp_path):
    (tmp_path / "eager.py").write_text("from scipy.stats import norm\nimport pandas.core.frame as frame\n")
    code = """
from minrisk.runtime.imports import import_lightly
eager = import_lightly("eager")
import pandas, scipy.stats
assert eager.norm is scipy.stats.norm and eager.frame.DataFrame is pandas.DataFrame
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)


def test_a_small_command_skips_slow_imports(tmp_path):
    loans().write_csv(tmp_path / "loans.csv")
    code = """
import contextlib, sys
from minrisk.app.cli import main
for line in "fit loans.csv --target risk --model linear --out m", "evaluate m loans.csv":
    with contextlib.suppress(SystemExit):
        main(line.split())
"""
    subprocess.run([sys.executable, "-c", code + SKIPPED], check=True, cwd=tmp_path)
    assert (tmp_path / "m").exists()
