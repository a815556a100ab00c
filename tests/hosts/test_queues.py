"""Events from queues and from several collectors, while each part is killed in turn."""

import itertools
import json
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress

import pika
import pytest
from confluent_kafka import Producer
from servers import LOCAL, eventually, free_port, post
from support import at, cli, query

from feedback_pipeline.errors import UserError
from feedback_pipeline.events import buffer
from feedback_pipeline.home.folder import ensure_home
from feedback_pipeline.queues import consumer as consuming
from feedback_pipeline.queues.messages import Receiver

DURABLE = pika.BasicProperties(delivery_mode=2)
GOOD = {"event_id": "a", "timestamp": str(at(1)), "context": "能退吗？", "original": "可以。"}
MESSAGES = [
    json.dumps(GOOD).encode(),
    b"\xff{ not JSON",
    json.dumps([GOOD | {"event_id": "b"}, GOOD | {"event_id": "c", "timestamp": "soon"}]).encode(),
    b"[" * 5000,
    json.dumps(GOOD).encode(),
    json.dumps({"message_id": "d", "feedback_type": "accepted"}).encode(),
]


def stored(home):
    buffer.drain(home.events)
    return home.events.scan_stored().collect()


def assert_read(home, said):
    assert said.startswith("4 events received, 3 rejected.")
    assert stored(home).height == 3
    reasons = sorted(row["reason"] for row in query(home, "from rejected"))
    assert ["isn't JSON" in reason for reason in reasons] == [True, True, False]
    assert "timestamp" in reasons[-1]


def test_unreadable_messages_are_rejected_and_block_nothing(broker, home):
    with broker.connect() as connection:
        (channel := connection.channel()).confirm_delivery()
        channel.queue_declare("dead", durable=True)
        arguments = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
        channel.queue_declare("mixed", durable=True, arguments=arguments)
        for body in MESSAGES:
            channel.basic_publish("", "mixed", body)
        assert_read(home, cli("consume", broker.url, "--queue", "mixed", "--until-empty", home=home))
        assert [channel.queue_declare(name, passive=True).method.message_count for name in ("mixed", "dead")] == [0, 3]


def kafka_with(bodies):
    """librdkafka's mock cluster, which lasts as long as its producer, and its URL."""
    producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [node] = producer.list_topics(timeout=30).brokers.values()
    for body in bodies:
        producer.produce("feedback", body)
    assert not producer.flush(30)
    return producer, f"kafka://{node.host}:{node.port}?session.timeout.ms=3000&heartbeat.interval.ms=500"


def test_kafka_against_librdkafkas_mock_cluster_where_a_plus_in_a_setting_is_a_plus(home):
    _cluster, url = kafka_with(MESSAGES)
    assert_read(home, cli("consume", f"{url}&group.id=a+b", "--until-empty", home=home))
    assert cli("consume", f"{url}&group.id=a%2Bb", "--until-empty", home=home).startswith("0 events received")


def numbered(count):
    return [json.dumps(GOOD | {"event_id": f"e{number}"}) for number in range(count)]


def test_a_lost_kafka_cluster_is_noticed(home, tmp_path):
    cluster, url = kafka_with(numbered(1))
    command = [sys.executable, "-m", "feedback_pipeline.cli", "consume", url, "--home", home.root]
    with (log := tmp_path / "log").open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            eventually(lambda: stored(home).height)
            time.sleep(1)  # for its commit, which would notice too
            del cluster
            eventually(lambda: "The broker failed (_ALL_BROKERS_DOWN)" in log.read_text(), 20)
        finally:
            process.kill()


@pytest.fixture
def through_an_outage(home, monkeypatch, capsys):
    """Consumes until a message called `last`, with a store that fails for a time from the first message on."""
    monkeypatch.setattr(consuming, "_FIRST_WAIT", 0.02)
    monkeypatch.setattr(consuming, "_LONGEST_WAIT", 0.02)

    def run(url, queue, seconds, send):
        ends, sent = [], []

        class Failing(Receiver):
            def store(self, messages):
                if messages and not ends:
                    ends.append(time.monotonic() + seconds)
                if ends and time.monotonic() < ends[0]:
                    raise OSError("The disk is full.")
                unreadable = super().store([message for message in messages if message.body != b"last"])
                if any(message.body == b"last" for message in messages):
                    raise KeyboardInterrupt
                if ends and not sent:
                    sent.append(send(b"last"))
                return unreadable

        (limit := threading.Timer(60, signal.raise_signal, [signal.SIGINT])).start()  # in case `last` never comes
        try:
            consuming.consume(url, receiver := Failing(home.events, queue), until_empty=False)
        finally:
            limit.cancel()
        return receiver.stored, "".join(capsys.readouterr())

    return run


def publish(broker, queue, *bodies, **arguments):
    with broker.connect() as connection:
        (channel := connection.channel()).confirm_delivery()
        channel.queue_declare(queue, durable=True, passive=not arguments, arguments=arguments)
        for body in bodies:
            channel.basic_publish("", queue, body)


@pytest.mark.parametrize(("timeout_ms", "losses"), [(60_000, 0), (1000, 1)])
def test_an_outage_of_the_store_outlasts_heartbeats_and_the_consumer_timeout(
    broker, home, through_an_outage, timeout_ms, losses
):
    name = f"quorum-{timeout_ms}"
    publish(broker, name, *numbered(450), **{"x-queue-type": "quorum", "x-consumer-timeout": timeout_ms})
    _, said = through_an_outage(f"{broker.url}?heartbeat=1", name, 5, lambda body: publish(broker, name, body))
    assert stored(home).height == 450
    assert said.count("Not stored") > 20  # RabbitMQ 4's limit on deliveries
    assert said.count("The broker failed") == losses


def test_starting_during_an_outage_uses_up_no_delivery(broker, home, monkeypatch):
    def fail(*_):
        raise OSError("The disk is full.")

    publish(broker, "limited", *numbered(1), **{"x-queue-type": "quorum"})
    with monkeypatch.context() as patch:
        patch.setattr(buffer, "put", fail)
        for _ in range(25):
            with pytest.raises(UserError, match="Not stored: The disk is full"):
                cli("consume", broker.url, "--queue", "limited", "--until-empty", home=home)
    assert cli("consume", broker.url, "--queue", "limited", "--until-empty", home=home).startswith("1 events")


def test_an_outage_of_the_store_outlasts_kafkas_poll_interval(home, through_an_outage):
    cluster, url = kafka_with([])
    for body in numbered(450):
        cluster.produce("feedback", body, partition=0)
    assert not cluster.flush(30)
    received, said = through_an_outage(
        f"{url}&max.poll.interval.ms=3000", "feedback", 5, lambda body: cluster.produce("feedback", body, partition=0)
    )
    assert (received, stored(home).height, "Not stored" in said, "The broker failed" in said) == (450, 450, True, False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda url: url.replace("s3cr3t", "s3cr3t2"), "refused the user, the password"),
        (lambda url: f"{url}other", "refused the user, the password"),
        (lambda url: url.replace("amqp", "redis"), "must be amqp://"),
        (lambda url: f"{url.rpartition(':')[0]}:{free_port()}/", "The broker failed"),
    ],
)
def test_a_wrong_url_is_named_without_its_password(broker, home, change, message):
    with pytest.raises(UserError, match=message) as raised:
        cli("consume", change(broker.url), "--until-empty", home=home)
    assert "s3cr3t" not in str(raised.value)


class Load:
    """Sends numbered events until stopped, each again until it is acknowledged. A third have no time of their own."""

    def __init__(self, name, send):
        self.acknowledged, self._is_stopped = [], False
        self._thread = threading.Thread(target=self._run, args=(name, send), daemon=True)
        self._thread.start()

    def _run(self, name, send):
        while not self._is_stopped:
            number = len(self.acknowledged)
            event = {"event_id": f"{name}{number}", "context": "Is it open?", "original": "Yes."}
            while not send(event | ({"timestamp": str(at(number / 100))} if number % 3 else {})):
                time.sleep(0.1)
            self.acknowledged.append(event["event_id"])
            time.sleep(0.02)

    def goes_on(self):
        before = len(self.acknowledged)
        eventually(lambda: len(self.acknowledged) > before + 20)

    def stop(self):
        self._is_stopped = True
        self._thread.join()
        return self.acknowledged


def test_every_acknowledged_event_is_there_once_whatever_is_killed(hosts, broker, postgres):
    home, ports, channels = ensure_home(hosts.fresh()), [free_port(), free_port()], []
    turns = itertools.cycle(ports)

    def to_a_collector(event):
        with suppress(OSError):
            return post(f"http://127.0.0.1:{next(turns)}/feedback", event)[0] == 202

    def to_the_queue(event):
        try:
            if not channels:
                channels.append(broker.connect().channel())
                channels[0].queue_declare("feedback", durable=True)
                channels[0].confirm_delivery()
            channels[0].basic_publish("", "feedback", json.dumps(event), DURABLE)
            return True
        except pika.exceptions.AMQPError:
            channels.clear()

    def has_stored(prefix, count):
        return stored(home)["event_id"].str.starts_with(prefix).sum() >= count

    with ExitStack() as stack:

        def start(*arguments):
            stack.callback((process := stack.enter_context(hosts.start(*arguments))).kill)
            return process

        consumer, collectors = start("consume", broker.url), [start("serve", "--port", port) for port in ports]
        posted, queued = Load("p", to_a_collector), Load("q", to_the_queue)

        def all_go_on():
            posted.goes_on()
            queued.goes_on()
            count = len(queued.acknowledged)
            eventually(lambda: has_stored("q", count))

        all_go_on()
        consumer.kill()
        consumer = start("consume", broker.url)
        collectors[0].kill()
        all_go_on()
        start("serve", "--port", ports[0])
        for server in (broker, postgres):
            server.kill()
            time.sleep(1)
            server.start()
            all_go_on()
        sent = [*posted.stop(), *queued.stop()]
        eventually(lambda: has_stored("q", len(queued.acknowledged)))
        for port in ports:
            eventually(lambda port=port: LOCAL.open(f"http://127.0.0.1:{port}/health"))
            assert json.load(LOCAL.open(f"http://127.0.0.1:{port}/releases/desk.json"))["agent_id"] == "desk"
        consumer.terminate()
        said = consumer.communicate()[0]
    assert sorted(stored(hosts.home())["event_id"]) == sorted(sent)
    assert (consumer.returncode, "Trying again" in said, "s3cr3t" in said) == (0, True, False)
