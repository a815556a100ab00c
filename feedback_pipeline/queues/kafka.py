"""One membership of a Kafka consumer group."""

import time
from contextlib import closing
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from confluent_kafka import Consumer, KafkaError, KafkaException

from feedback_pipeline.errors import UserError
from feedback_pipeline.queues.messages import BATCH_MESSAGES, PAUSE_SECONDS, BrokerDown, Message, Store

_DEFAULTS = {"group.id": "feedback-pipeline", "auto.offset.reset": "earliest", "log_level": 0}
_REQUIRED = {"enable.auto.commit": False, "enable.partition.eof": True}
_CONNECT_SECONDS = 10


class _Member:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.consumer: Any = Consumer(settings | {"error_cb": self._note})
        self._batch: list[Message] = []
        self._read_through: set[int] = set()
        self._paused: set[Any] = set()
        self._loss: KafkaError | None = None

    def _note(self, error: KafkaError) -> None:
        """librdkafka tells of a lost cluster nowhere else. It gets over the loss of one broker by itself."""
        if error.code() == KafkaError._ALL_BROKERS_DOWN or error.fatal():
            self._loss = error

    def _poll(self) -> None:
        for record in self.consumer.consume(BATCH_MESSAGES, timeout=PAUSE_SECONDS):
            if not (error := record.error()):
                name = f"{record.partition()} {record.offset()}"
                self._batch.append(Message(record.value() or b"", name, record.timestamp()[1] / 1000))
            elif error.code() == KafkaError._PARTITION_EOF:
                self._read_through.add(record.partition())
            else:
                raise KafkaException(error)
        if self._loss is not None:
            raise KafkaException(self._loss)

    def _sleep(self, seconds: float) -> None:
        """A member that doesn't poll is put out of its group. What a rebalance lets through joins the batch."""
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self.consumer.pause(assigned := self.consumer.assignment())
            self._paused.update(assigned)
            self._poll()

    def _is_at_end(self) -> bool:
        return bool(self._read_through) and self._read_through >= {
            assigned.partition for assigned in self.consumer.assignment()
        }

    def receive(self, topic: str, store: Store, until_empty: bool) -> None:
        if error := self.consumer.list_topics(topic, timeout=_CONNECT_SECONDS).topics[topic].error:
            raise KafkaException(error)
        self.consumer.subscribe([topic])
        while not (until_empty and self._is_at_end()):
            self._poll()
            if self._batch:
                store(self._batch, self._sleep)
                self.consumer.commit(asynchronous=False)
                self.consumer.resume(list(self._paused))
                self._batch, self._paused = [], set()


def consume(url: str, topic: str, store: Store, until_empty: bool) -> None:
    """Offsets are committed only once `store` has returned. The URL's query holds librdkafka's settings."""
    if "@" in (parts := urlsplit(url)).netloc:
        raise UserError("Give Kafka's credentials in the URL's query, as sasl.username and sasl.password.")
    given = dict(parse_qsl(parts.query.replace("+", "%2B")))  # only in a form is it a space
    try:
        member = _Member(_DEFAULTS | {"bootstrap.servers": parts.netloc} | given | _REQUIRED)
    except KafkaException:
        raise UserError("The URL's query has a setting or a value that librdkafka doesn't take.") from None
    try:
        with closing(member.consumer):
            member.receive(topic, store, until_empty)
    except KafkaException as error:
        raise BrokerDown(error.args[0].name()) from None
