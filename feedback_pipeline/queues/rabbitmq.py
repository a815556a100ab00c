"""One connection to RabbitMQ."""

import logging
import time
from contextlib import suppress
from functools import partial
from typing import Any

import pika
from pika import exceptions

from feedback_pipeline.errors import UserError
from feedback_pipeline.queues.messages import BATCH_MESSAGES, PAUSE_SECONDS, BrokerDown, Message, Store

_NOT_FOUND = 404
_BATCH_BYTES = 32_000_000


def _declared(connection: Any, queue: str) -> Any:
    """A channel. A queue that exists is left as it is, whatever its type and arguments."""
    try:
        (channel := connection.channel()).queue_declare(queue, passive=True)
    except exceptions.ChannelClosedByBroker as error:
        if error.reply_code != _NOT_FOUND:
            raise
        (channel := connection.channel()).queue_declare(queue, durable=True)
    return channel


def _sleep(connection: Any, seconds: float) -> None:
    """Answers heartbeats. A loss, as at the consumer timeout, shows only once the batch is stored and acknowledged.

    So an outage of any length costs a message one delivery, of the 20 that a quorum queue allows.
    """
    try:
        connection.sleep(seconds)
    except exceptions.AMQPError:
        time.sleep(seconds)


def _receive(channel: Any, queue: str, store: Store, until_empty: bool) -> None:
    channel.basic_qos(prefetch_count=2 * BATCH_MESSAGES)
    batch: dict[int, Message] = {}
    size = 0
    for delivery, properties, body in channel.consume(queue, inactivity_timeout=PAUSE_SECONDS):
        if delivery:
            batch[delivery.delivery_tag] = Message(body, properties.message_id, properties.timestamp)
            size += len(body)
        if batch and (len(batch) == BATCH_MESSAGES or size > _BATCH_BYTES or not channel.get_waiting_message_count()):
            unreadable = store(list(batch.values()), partial(_sleep, channel.connection))
            for position, tag in enumerate(batch):
                # A rejected message goes on to the queue's dead-letter exchange, if it has one.
                channel.basic_reject(tag, requeue=False) if position in unreadable else channel.basic_ack(tag)
            batch, size = {}, 0
        elif until_empty and not delivery:
            is_empty = not channel.queue_declare(queue, passive=True).method.message_count
            if is_empty and not channel.get_waiting_message_count():
                return
    raise BrokerDown("the queue was deleted")


def consume(url: str, queue: str, store: Store, until_empty: bool) -> None:
    """A message is acknowledged only once `store` has returned."""
    logging.getLogger("pika").setLevel(logging.CRITICAL)
    try:
        parameters = pika.URLParameters(url)
    except (ValueError, TypeError, SyntaxError):
        raise UserError("The URL must be amqp://USER:PASSWORD@HOST:PORT/VHOST, with signs percent-encoded.") from None
    connection = None
    try:
        _receive(_declared(connection := pika.BlockingConnection(parameters), queue), queue, store, until_empty)
    except (exceptions.AMQPError, OSError) as error:
        if "ACCESS_REFUSED" in repr(error) or "NOT_ALLOWED" in repr(error):
            raise UserError("RabbitMQ refused the user, the password, the virtual host or the queue.") from None
        raise BrokerDown(type(error).__name__) from None
    finally:
        with suppress(exceptions.AMQPError):
            if connection:
                connection.close()
