import pytest
from hypothesis import settings
from support import DESK_WEEKS, TINY_SETTINGS, cli, copy_home, desk_events, make_home, make_tiny_model

settings.register_profile("quick", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def away_from_real_homes(monkeypatch, tmp_path):
    monkeypatch.setenv("FEEDBACK_HOME", str(tmp_path / "default-home"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))  # the client's spool
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    import torch

    torch.set_num_threads(1)  # so that what it learns doesn't depend on the number of cores
    return make_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def trained_home(tmp_path_factory, tiny_model):
    """Two simulated weeks through every asset. Tests that change it take `own_home`."""
    folder = tmp_path_factory.mktemp("trained")
    training = TINY_SETTINGS["training"] | {"base_model": str(tiny_model)}
    home = make_home(folder / "home", **TINY_SETTINGS | {"training": training})
    cli("ingest", desk_events(folder / "desk.jsonl", DESK_WEEKS), home=home)
    cli("run", home=home)
    return home


@pytest.fixture
def own_home(trained_home, tmp_path):
    return copy_home(trained_home, tmp_path / "copy")


@pytest.fixture
def home(tmp_path):
    return make_home(tmp_path / "home")
