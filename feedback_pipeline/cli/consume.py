"""`consume`: events from a queue."""

import signal
from typing import Annotated

import typer

from feedback_pipeline.cli.options import HomeOption


def consume(
    url: Annotated[
        str,
        typer.Argument(
            envvar="FEEDBACK_QUEUE_URL",
            help="amqp://USER:PASSWORD@HOST/VHOST, or kafka://HOST:PORT. The variable keeps a password out of `ps`.",
        ),
    ],
    queue: Annotated[str, typer.Option(help="RabbitMQ's queue, or Kafka's topic.")] = "feedback",
    until_empty: Annotated[bool, typer.Option("--until-empty", help="Stop when no message is left.")] = False,
    home: HomeOption = None,
) -> None:
    """Read events from RabbitMQ or Kafka. A message is acknowledged once its events are stored."""
    from feedback_pipeline.home.folder import ensure_home, locate
    from feedback_pipeline.progress import say
    from feedback_pipeline.queues import consumer
    from feedback_pipeline.queues.messages import Receiver

    consumer.client_for(url)
    folder = ensure_home(locate(home))
    receiver = Receiver(folder.events, queue)
    say(f"Reading the queue `{queue}` into {folder.address}.")
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        consumer.consume(url, receiver, until_empty)
    finally:
        signal.signal(signal.SIGTERM, before)
    advice = ' See `feedback-pipeline sql "FROM rejected"`.' if receiver.rejected else ""
    print(f"{receiver.stored:,} events received, {receiver.rejected:,} rejected.{advice}")
