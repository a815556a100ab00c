"""PostgreSQL, RabbitMQ and an S3 server on loopback, which can be killed and started again."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
from servers import LOCAL, eventually, free_port

PASSWORD, SECRET_KEY = "pg-s3cr3t/pw", "aws-s3cr3t-key"
_POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path(shutil.which("initdb") or "/missing").parent)
_RABBITMQ = Path(__file__).parents[1] / "build/rabbitmq/bin"


class Server:
    program, user = None, None

    def __init__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="feedback-server-")), free_port()

    @classmethod
    def is_installed(cls):
        return cls.program.exists()

    def spawn(self, *command, **variables):
        with (self.folder / "log").open("a") as log:
            environment = os.environ | {name: str(value) for name, value in variables.items()}
            options = {"stdout": log, "stderr": log, "cwd": self.folder, "user": self.user, "env": environment}
            return subprocess.Popen(list(map(str, command)), **options)

    def start(self):
        self.process = self.launch()
        eventually(lambda: self.process.poll() is not None or self.is_ready())
        assert self.process.poll() is None, (self.folder / "log").read_text()
        return self

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            family = [own := psutil.Process(self.process.pid), *own.children(recursive=True)]
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGKILL)
            self.process.wait()
            eventually(lambda: all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in family))

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)


class Postgres(Server):
    program, user = _POSTGRES / "postgres", "nobody" if os.getuid() == 0 else None  # it won't run as root

    def __init__(self):
        super().__init__()
        (self.folder / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(self.folder, self.user)
        options = "--username=feedback", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"
        assert not self.spawn(_POSTGRES / "initdb", "data", "--no-locale", *options).wait()
        self.url = f"postgresql://feedback:{PASSWORD.replace('/', '%2F')}@127.0.0.1:{self.port}/postgres"

    def launch(self):
        return self.spawn(self.program, "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", "")

    def is_ready(self):
        return not self.spawn(_POSTGRES / "pg_isready", "-h", "127.0.0.1", "-p", self.port).wait()

    def dump(self):
        return subprocess.check_output([_POSTGRES / "pg_dump", self.url])


class RabbitMQ(Server):
    program = _RABBITMQ / "rabbitmq-server"

    def __init__(self):
        super().__init__()
        self.url = f"amqp://feedback:queue-s3cr3t@127.0.0.1:{self.port}/"
        (self.folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = 127.0.0.1:{self.port}\ndistribution.listener.interface = 127.0.0.1\n"
            "default_user = feedback\ndefault_pass = queue-s3cr3t\n"
        )
        self.names_port = free_port()
        self.names = self.spawn(_RABBITMQ / "epmd", "-address", "127.0.0.1", "-port", self.names_port)

    def launch(self):
        paths = {"CONFIG_FILE": "rabbitmq.conf", "MNESIA_BASE": "data", "LOG_BASE": "logs"}
        paths |= {"ENABLED_PLUGINS_FILE": "plugins", "CONF_ENV_FILE": "none"}
        return self.spawn(
            self.program,
            HOME=self.folder,
            PATH=f"{_RABBITMQ}{os.pathsep}{os.environ['PATH']}",  # for its own Erlang
            ERL_EPMD_PORT=self.names_port,
            RABBITMQ_NODENAME="feedback@localhost",
            RABBITMQ_DIST_PORT=free_port(),
            # At each tick it looks for consumers that have timed out.
            RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS="+S 1 +sbwt none +sbwtdcpu none +sbwtdio none "
            "-rabbit channel_tick_interval 500",
            **{f"RABBITMQ_{name}": self.folder / path for name, path in paths.items()},
        )

    def connect(self):
        import pika

        return pika.BlockingConnection(pika.URLParameters(self.url))

    def is_ready(self):
        import pika

        with suppress(pika.exceptions.AMQPError), self.connect():
            return True

    def __exit__(self, *_):
        self.names.kill()
        self.names.wait()
        super().__exit__()


class ObjectStore(Server):
    """moto's server, with the bucket `team`."""

    program = Path(sys.executable).parent / "moto_server"

    def launch(self):
        return self.spawn(self.program, "-H", "127.0.0.1", "-p", self.port)

    def is_ready(self):
        import botocore.session

        LOCAL.open(f"{(url := f'http://127.0.0.1:{self.port}')}/moto-api/", timeout=5).read()
        self.variables = {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": "team",
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        keys = {"aws_access_key_id": "team", "aws_secret_access_key": SECRET_KEY}
        self.client = botocore.session.get_session().create_client("s3", "us-east-1", endpoint_url=url, **keys)
        return self.client.create_bucket(Bucket="team")

    def objects(self, address):
        """Each one's bytes, by its path in the home."""
        prefix = f"{address.removeprefix('s3://team/')}/"
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket="team", Prefix=prefix)
        keys = [own["Key"] for page in pages for own in page.get("Contents", ())]
        return {key.removeprefix(prefix): self.client.get_object(Bucket="team", Key=key)["Body"].read() for key in keys}
