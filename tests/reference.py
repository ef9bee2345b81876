"""Results from R and NIST, kept outside the repository. Tests that use them skip without them."""

import json
from pathlib import Path

import pandas as pd
import pytest

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "reference"


def data_path(name):
    if not FOLDER.exists():
        pytest.skip("the reference folder is absent")
    return FOLDER / "data" / f"{name}.csv"


def table(name):
    return pd.read_csv(data_path(name))


def cases(kind):
    everything = json.loads((FOLDER / "cases.json").read_text()) if FOLDER.exists() else []
    return [pytest.param(case, id=case["id"]) for case in everything if case["kind"] == kind]
