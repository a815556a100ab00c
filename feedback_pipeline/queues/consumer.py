"""Consuming for good: trying again after any failure, and moving what is stored on to the event log."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from urllib.parse import urlsplit

from feedback_pipeline.errors import UserError
from feedback_pipeline.events import buffer
from feedback_pipeline.progress import say
from feedback_pipeline.queues.messages import BrokerDown, Message, Receiver, Store
from feedback_pipeline.sql.engines import DatabaseError

_CLIENTS = {"amqp": "rabbitmq", "amqps": "rabbitmq", "kafka": "kafka"}
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 15


def client_for(url: str) -> Callable[[str, str, Store, bool], None]:
    try:
        return import_module(f"feedback_pipeline.queues.{_CLIENTS[urlsplit(url).scheme]}").consume  # type: ignore[no-any-return]
    except (KeyError, ValueError):
        raise UserError("The URL must be amqp://USER:PASSWORD@HOST/VHOST, amqps://… or kafka://HOST:PORT.") from None
    except ImportError:
        raise UserError('`consume` needs the `queue` extra: pip install ".[pipeline,queue]"') from None


def _drain_until(stop: threading.Event, receiver: Receiver) -> None:
    """In a thread, since waiting for the log's lock would miss the broker's heartbeats."""
    while not stop.wait(buffer.DRAIN_SECONDS):
        try:
            buffer.drain(receiver.log)
        except Exception as error:  # the events are safe in the buffer, and the next try may work
            say(f"Events are waiting in the buffer. {buffer.why_not_drained(error)}")


def consume(url: str, receiver: Receiver, until_empty: bool) -> None:
    """Until Ctrl-C or, with `until_empty`, the queue's end or the first failure."""
    client, stop, wait = client_for(url), threading.Event(), _FIRST_WAIT

    def back_off(said: str, sleep: Callable[[float], None]) -> None:
        nonlocal wait
        if until_empty:
            raise UserError(f"{said} What wasn't stored is still in the queue.") from None
        say(f"{said} Trying again in {wait:g} s.")
        seconds, wait = wait, min(2 * wait, _LONGEST_WAIT)
        sleep(seconds)

    def store(messages: list[Message], sleep: Callable[[float], None]) -> set[int]:
        """The batch is held, since a broker may drop a message that is handed back too often."""
        nonlocal wait
        while True:
            try:
                unreadable = receiver.store(messages)
            except (UserError, DatabaseError, OSError) as error:
                back_off("Not stored: " + str(error).partition("\n")[0], sleep)
            else:
                wait = _FIRST_WAIT if messages else wait
                return unreadable

    threading.Thread(target=_drain_until, args=(stop, receiver), daemon=True).start()
    try:
        with suppress(KeyboardInterrupt):
            while True:
                store([], time.sleep)  # so that starting during an outage takes no message
                try:
                    client(url, receiver.queue, store, until_empty)
                    break
                except BrokerDown as error:
                    back_off(f"The broker failed ({error}).", time.sleep)
    finally:
        stop.set()
    buffer.drain(receiver.log)
