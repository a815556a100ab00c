import itertools
import os
import subprocess
import sys
from uuid import uuid4

import pytest
from services import ObjectStore, Postgres, RabbitMQ

from feedback_pipeline.home.folder import locate, open_home


def started(kind):
    if not os.environ.get("FEEDBACK_TEST_HOSTS"):
        pytest.skip("it starts PostgreSQL, RabbitMQ or an S3 server: `make test-hosts` runs it")
    assert kind.is_installed(), f"{kind.__name__} isn't installed. Run deploy/install-test-servers."
    return kind()


@pytest.fixture(scope="session")
def postgres():
    with started(Postgres) as server:
        yield server


@pytest.fixture(scope="session")
def bucket():
    with started(ObjectStore) as server:
        yield server


@pytest.fixture(scope="session")
def broker():
    with started(RabbitMQ) as server:
        yield server


class Hosts:
    """Hosts that share nothing but the variables of one new home."""

    def __init__(self, folder, monkeypatch):
        self.address, self._patch = os.environ["FEEDBACK_HOME"], monkeypatch
        self._disks = (str(folder / f"disk-{number}") for number in itertools.count())

    def fresh(self):
        """This process becomes a host with an empty disk."""
        self._patch.setenv("FEEDBACK_CACHE", next(self._disks))
        return locate(None)

    def home(self):
        return open_home(self.fresh())

    def environment(self):
        return os.environ | {"FEEDBACK_CACHE": next(self._disks), "PGPASSWORD": ""}

    def start(self, *arguments):
        """A command in another process, with an empty disk."""
        command = [sys.executable, "-m", "feedback_pipeline.cli", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, env=self.environment(), **pipes)

    def run(self, *arguments):
        said = (process := self.start(*arguments)).communicate()[0]
        assert not process.returncode, said
        return said


@pytest.fixture
def hosts(away_from_real_homes, postgres, bucket, tmp_path, monkeypatch):
    variables = {"FEEDBACK_HOME": f"s3://team/{uuid4().hex}", "FEEDBACK_DATABASE_URL": postgres.url, "PGPASSWORD": ""}
    for name, value in (bucket.variables | variables).items():
        monkeypatch.setenv(name, value)
    (made := Hosts(tmp_path, monkeypatch)).fresh()
    return made
