import pytest
from support import TINY_SETTINGS, current_versions, settings_of

from feedback_pipeline.datasets.versions import open_version
from feedback_pipeline.settings import Training
from feedback_pipeline.storage import outcomes
from feedback_pipeline.training import base_model
from feedback_pipeline.training.defaults import with_defaults
from feedback_pipeline.training.evaluation import Background
from feedback_pipeline.training.job import Job


@pytest.fixture(scope="session")
def dataset(trained_home):
    return open_version(trained_home.models, current_versions(trained_home)["desk"])


@pytest.fixture(scope="session")
def background(trained_home, dataset):
    return Background.of(trained_home.tables, dataset, None)


@pytest.fixture(scope="session")
def sft_adapter(trained_home):
    run = outcomes.read(trained_home.tables, "sft_adapter", trained_home.events.weeks()[-1]).summary["agents"]["desk"]
    return trained_home.models.folder(run["run_id"])


@pytest.fixture
def encoder(tiny_model):
    return base_model.load_encoder(Training(base_model=str(tiny_model), max_length=256))


@pytest.fixture
def job(tiny_model, tmp_path):
    def make(method, name="a", start=None, **training):
        settings = settings_of(training=TINY_SETTINGS["training"] | {"base_model": str(tiny_model)} | training).training
        return Job(
            method=method,
            settings=with_defaults(settings),
            folder=tmp_path / f"{name}-work",
            output=tmp_path / name,
            start=start,
        )

    return make
