"""Saving and loading: nothing is lost, nothing is run, and damage is reported."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold
from synthetic import mixed_frame, target

import minrisk as mr
from minrisk.store.model_file import FORMAT_VERSION, load_with_about

KEPT = Path(__file__).parent / "model_files"
COSTS = {"no": {"no": 0, "yes": 1, "ask": 0.4}, "yes": {"no": "visits", "yes": 0, "ask": 0.4}}
FORMULA = "ns(age, df=3) + poly(visits, 2) + region * sex + I(log(age) > 4)"

pytestmark = pytest.mark.filterwarnings("ignore::minrisk.errors.DataWarning")


def examples():
    """Between them, these hold every kind of entry that a file can."""
    rng = np.random.default_rng(0)
    frame, X = mixed_frame(rng, 400)
    frame.loc[::11, "age"] = np.nan
    counts = rng.poisson(3 * target(rng, "gamma", X))
    answers = np.array(["no", "yes"], dtype=object)[target(rng, "logistic", X)]
    columns = mr.Columns(base={"region": "r002"}, exposure="years")
    frame["years"] = rng.uniform(0.5, 1, 400)
    few = mr.Columns(ignore=[name for name in frame if name not in ("age", "sex")])
    return frame, {
        "formula": mr.LinearRegressor(formula=FORMULA).fit(frame, counts, groups=np.arange(400) // 4),
        "additive": mr.LinearRegressor("poisson", formula="s(.) + s(region)").fit(frame, counts),
        "auto": mr.AutoRegressor(candidates=["additive with interactions"], cv=2).fit(frame, counts),
        "tweedie": mr.LinearRegressor(mr.Tweedie(1.4), columns=columns).fit(frame, counts),
        "theta": mr.LinearRegressor("negative_binomial").fit(frame, counts),
        "ridge": mr.LinearClassifier(alpha=[0.01, 1.0]).fit(frame, target(rng, "multinomial", X)),
        "lasso": mr.LinearClassifier(penalty="lasso", alpha=[0.01, 1.0], penalty_weights={"sex": 0}).fit(
            frame, target(rng, "multinomial", X)
        ),
        "quantile": mr.LinearRegressor(mr.Quantile(0.7), constraint=mr.Bounds({"age": 0})).fit(frame, counts),
        "hinge": mr.LinearClassifier("hinge", alpha=0.1, solver=mr.Stochastic(strategy="shorten")).fit(
            frame, counts.clip(2, 4)
        ),
        "stream": mr.LinearRegressor(mr.Huber(1.0), constraint=mr.Ball(2)).partial_fit(frame, counts),
        "stopped": mr.LinearClassifier("squared_hinge", early_stopping=True).fit(frame, answers),
        "svm": mr.SVMClassifier(C=[0.1, 1], columns=mr.Columns(ignore=["years"])).fit(frame, answers),
        "kernel": mr.DecisionRule(mr.SVMClassifier("rbf", C=1, gamma=[0.1, 1]), costs=COSTS).fit(
            frame[:60], answers[:60]
        ),
        "low_rank": mr.SVMClassifier("poly", C=1, rank=9, loss="log_loss").fit(frame, counts.clip(2, 4)),
        "bayes": mr.NaiveBayes({"sex": "categorical", "visits": "bernoulli"}).fit(frame, answers),
        "lda": mr.DiscriminantAnalysis(shrinkage=[0.1, 1], priors={"no": 0.3, "yes": 0.7}).fit(
            frame, answers
        ),
        "qda": mr.DiscriminantAnalysis("quadratic", shrinkage=0.5).fit(frame, counts.clip(2, 4)),
        "text": mr.LinearRegressor(alpha=0.1, columns=mr.Columns(text="region")).fit(frame, counts),
        "bag": mr.BaggedRegressor(mr.LinearRegressor(alpha=0.1), rounds=20).fit(frame, counts),
        "loess": mr.LocalRegressor(robust_iterations=1, degree=1, columns=few).fit(frame, counts),
        "local": mr.LocalClassifier(0.9, columns=few).fit(frame, counts.clip(2, 4)),
        "subset": mr.SubsetRegressor("poisson", size=2).fit(frame, counts),
        "isotonic": mr.DecisionRule(mr.LinearClassifier(), calibrate="isotonic", priors=[0.2, 0.8]).fit(
            frame, answers
        ),
        "calibrated": mr.DecisionRule(mr.SVMClassifier(C=1)).fit(frame, target(rng, "multinomial", X)),
        "rule": mr.DecisionRule(mr.LinearClassifier(link="probit"), costs=COSTS, max_reject_rate=0.1).fit(
            frame, answers
        ),
    }


@pytest.fixture(scope="module")
def fitted():
    return examples()


@pytest.fixture
def saved(fitted, tmp_path):
    mr.save(fitted[1]["formula"], tmp_path / "model.minrisk")
    return tmp_path / "model.minrisk"


def linear_part(model):
    return model.estimators_[0] if hasattr(model, "estimators_") else getattr(model, "classifier_", model)


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def with_text_replaced(path, old, new):
    def change(members):
        assert old.encode() in members["model.json"]
        members["model.json"] = members["model.json"].replace(old.encode(), new.encode())

    return rewritten(path, change)


def test_a_loaded_model_is_the_saved_one(fitted, tmp_path):
    frame, models = fitted
    for model in models.values():
        mr.save(model, tmp_path / "m", about={"target": "y"})
        loaded, about = load_with_about(tmp_path / "m")
        assert about == {"target": "y"}
        assert repr(loaded) == repr(model)
        assert_array_equal(loaded.predict(frame), model.predict(frame))
        assert linear_part(loaded).summary().to_dict() == linear_part(model).summary().to_dict()
        mr.save(loaded, tmp_path / "again", about)
        assert (tmp_path / "again").read_bytes() == (tmp_path / "m").read_bytes()


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_files_of_every_format_version_open_whole(version):
    paths = sorted((KEPT / f"v{version}").glob("*.minrisk"))
    assert paths
    for path in paths:
        model, about = load_with_about(path)
        assert model.predict(pd.DataFrame(about["rows"])).tolist() == pytest.approx(about["predictions"])
        assert_allclose(linear_part(model).summary().se, about["se"])


def test_frozen_classifiers_and_splitters_can_be_saved(fitted, tmp_path):
    frame = fitted[0]
    inner = mr.LinearClassifier(penalty="ridge", cv=KFold(3)).fit(frame, frame.smoker ^ (frame.visits > 6))
    rule = mr.DecisionRule(FrozenEstimator(inner), reject_cost=0.3).fit(frame, frame.smoker)
    mr.save(rule, tmp_path / "m")
    assert_array_equal(mr.load(tmp_path / "m").predict(frame), rule.predict(frame))


def test_a_model_that_holds_code_is_refused_and_the_old_file_stays(saved):
    class Quartic(mr.Loss):
        def value(self, y, eta):
            return (eta - y) ** 4

        def derivatives(self, y, eta):
            return 4 * (eta - y) ** 3, 12 * (eta - y) ** 2

    before = saved.read_bytes()
    with pytest.raises(mr.InputError, match="your own is code"):
        mr.save(mr.LinearRegressor(Quartic()).fit([[1], [2], [3]], [1, 3, 2]), saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_newer_format_is_named(saved):
    with pytest.raises(mr.ModelFileError, match=r"version 99.*upgrade"):
        mr.load(with_text_replaced(saved, f'"format_version": {FORMAT_VERSION}', '"format_version": 99'))


@pytest.mark.parametrize(
    ("old", "new"),
    [('"log"', '"eval"'), ('"type": "Spline"', '"type": "Popen"'), ('"r003"]', '"r003", "r004"]')],
)
def test_only_allowed_and_consistent_entries_load(saved, old, new):
    with pytest.raises(mr.ModelFileError, match="damaged"):
        mr.load(with_text_replaced(saved, old, new))


def test_pickled_arrays_are_refused(saved):
    stream = io.BytesIO()
    np.save(stream, np.array([{}], dtype=object))
    with pytest.raises(mr.ModelFileError, match="pickle"):
        mr.load(rewritten(saved, lambda members: members.update({"arrays/0.npy": stream.getvalue()})))


def test_damage_gives_an_error_or_changes_nothing(saved, fitted, rng):
    whole, expected, refused = saved.read_bytes(), mr.load(saved).summary().to_dict(), 0
    for position in rng.integers(len(whole), size=150):
        flipped = whole[:position] + bytes([whole[position] ^ 1 << rng.integers(8)]) + whole[position + 1 :]
        for content in (flipped, whole[:position]):
            saved.write_bytes(content)
            try:
                assert mr.load(saved).summary().to_dict() == expected
            except mr.ModelFileError:
                refused += 1
    assert refused > 250


def test_the_document_is_strict_json(saved):
    with zipfile.ZipFile(saved) as archive:
        assert json.loads(archive.read("model.json"), parse_constant=pytest.fail)["format"] == "minrisk"
