import numpy as np
import pytest

from minrisk.data import storage, table


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def go_large(monkeypatch):
    """Call it to send every later table down the compiled, threaded route that large ones take."""

    def switch():
        monkeypatch.setattr(storage, "SMALL", 0)
        monkeypatch.setattr(table, "SMALL", 0)

    return switch


@pytest.fixture(params=["small", "large"])
def both_routes(request, go_large):
    if request.param == "large":
        go_large()
