"""`ui`: the Dagster UI with its daemon, the MLflow UI and the review pages, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import urlsplit

import typer

from feedback_pipeline.cli.options import HomeOption
from feedback_pipeline.errors import UserError

if TYPE_CHECKING:
    from feedback_pipeline.home.folder import Home

_HOST = "127.0.0.1"
_LOCATION = "feedback_pipeline.definitions"
_POLL_SECONDS = 2


def require_free(host: str, port: int, option: str) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise UserError(
            f"Port {port} of {host} is in use or closed to you ({error.strerror}). Choose another with {option}."
        ) from None


def _stop(server: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        server.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            server.wait(20)
        os.killpg(server.pid, signal.SIGKILL)  # whatever it started and left behind


def _behind_proxy(url: str) -> list[str]:
    """MLflow answers only to loopback and private addresses, unless it is given the names."""
    public = urlsplit(url)
    hosts = [public.netloc, "localhost", "localhost:*", _HOST, f"{_HOST}:*"]
    return ["--allowed-hosts", ",".join(hosts), "--cors-allowed-origins", f"{public.scheme}://{public.netloc}"]


@contextmanager
def _tidy_instance(home: "Home") -> Iterator[Callable[[], None]]:
    """Nothing is left running by the last servers, or by these. It yields the function that cancels their runs."""
    from feedback_pipeline.jobs.abandoned import cancel_launched_runs, fail_abandoned_runs
    from feedback_pipeline.jobs.history import relink_runs
    from feedback_pipeline.jobs.instance import command_instance

    with command_instance(home) as instance:
        cancel_launched_runs(instance)
        fail_abandoned_runs(home, instance)
        relink_runs(home, instance)
        try:
            yield partial(cancel_launched_runs, instance)
        finally:
            cancel_launched_runs(instance)


def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="Dagster's port.")] = 3000,
    mlflow_port: Annotated[int, typer.Option(min=1, max=65535, help="MLflow's port.")] = 5000,
    review_port: Annotated[
        int, typer.Option(min=1, max=65535, help="The port of the collector and review pages.")
    ] = 8400,
    only: Annotated[Literal["dagster", "mlflow"] | None, typer.Option(help="Serve this one alone.")] = None,
    host: Annotated[
        str, typer.Option(help="For a container. Dagster and MLflow have no sign-in, so keep their ports private.")
    ] = _HOST,
    home: HomeOption = None,
) -> None:
    """Serve the Dagster UI with its schedule and sensors, the MLflow UI and the review pages. Ctrl-C stops them."""
    from dagster_graphql import DagsterGraphQLClient, DagsterGraphQLClientError

    from feedback_pipeline.home.folder import SETTINGS, ensure_home, locate
    from feedback_pipeline.jobs.instance import instance_folder
    from feedback_pipeline.sql.mlflow_store import artifacts_uri
    from feedback_pipeline.training.tracking import PORT_NOTE, URL_VARIABLE, tracking_uri

    folder = ensure_home(locate(home))
    address, commands = ["--host", host, "--port"], dict[str, tuple[int, list[str]]]()
    if only != "mlflow":
        require_free(host, port, "--port")
        commands["Dagster"] = (port, ["dagster", "dev", "--module-name", _LOCATION, "--log-level", "warning"])
    if not only:
        require_free(host, review_port, "--review-port")
        commands["Review pages"] = (review_port, [sys.executable, "-m", "feedback_pipeline.cli", "serve"])
    if only != "dagster" and not tracking_uri(folder.models).startswith("http"):
        require_free(host, mlflow_port, "--mlflow-port")
        (folder.local / "mlflow").mkdir(parents=True, exist_ok=True)
        (folder.local / PORT_NOTE).write_text(str(mlflow_port))
        store = ["--backend-store-uri", tracking_uri(folder.models), "--workers", "1", "--no-serve-artifacts"]
        if public_url := os.environ.get(URL_VARIABLE):
            store += _behind_proxy(public_url)
        commands["MLflow"] = (
            mlflow_port,
            ["mlflow", "server", *store, "--default-artifact-root", artifacts_uri(folder.place)],
        )
    if not commands:
        raise UserError("MLFLOW_TRACKING_URI names a server already.")
    environment = os.environ | {
        "DAGSTER_HOME": str(instance_folder(folder)),
        "FEEDBACK_HOME": folder.address,
        "FEEDBACK_DAGSTER_URL": os.environ.get("FEEDBACK_DAGSTER_URL") or f"http://{_HOST}:{port}",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
    }

    def shape() -> object:
        """What the definitions are built from: the first week, and the settings."""
        with suppress(UserError):  # the bucket may be back at the next look
            return folder.calendar().begun[:1], folder.place.read(folder.root / SETTINGS)
        return None

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        cancel_runs = stack.enter_context(_tidy_instance(folder)) if "Dagster" in commands else None
        log = stack.enter_context((folder.local / "ui.log").open("w"))
        servers = {}
        for name, (number, command) in commands.items():
            servers[name] = subprocess.Popen(
                [*command, *address, str(number)],
                env=environment,
                stdout=log,
                stderr=log,
                cwd=folder.dagster_folder,
                start_new_session=True,
            )
            stack.callback(_stop, servers[name])
            print(f"{name}: http://{host}:{number}", flush=True)
        if cancel_runs:  # before the servers stop, or their runs would count as failures
            stack.callback(cancel_runs)
        loaded = shape()
        while not (stopped := [name for name, server in servers.items() if server.poll() is not None]):
            time.sleep(_POLL_SECONDS)
            if "Dagster" in servers and (current := shape()) not in (None, loaded):
                with suppress(DagsterGraphQLClientError):  # it is still starting
                    DagsterGraphQLClient(host.replace("0.0.0.0", _HOST), port).reload_repository_location(_LOCATION)
                    loaded = current
        raise UserError(f"{stopped[0]} stopped. Its output is in {log.name}.")
