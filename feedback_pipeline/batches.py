"""Running a per-row function over a frame's batches: in this process, on this machine's cores, or on Ray Data."""

import logging
from collections.abc import Callable, Iterator
from typing import Any

import polars as pl

from feedback_pipeline.errors import UserError
from feedback_pipeline.garbage import collect_less_often
from feedback_pipeline.progress import track
from feedback_pipeline.settings import Engine

PerRow = Callable[[pl.DataFrame], pl.DataFrame]

_WORTH_WORKERS = 4  # batches. With fewer, starting the processes takes longer than they save.


def _on_ray(function: PerRow, batches: list[pl.DataFrame], address: str) -> Iterator[pl.DataFrame]:
    try:
        import ray
    except ImportError:
        raise UserError('engine.ray_address needs Ray. Run: pip install "feedback-pipeline[pipeline,ray]"') from None
    if not ray.is_initialized():
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError) as error:
            raise UserError(f"Can't reach Ray at engine.ray_address: {error}") from None
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)

    def apply(table: Any) -> Any:
        return function(pl.DataFrame(table)).to_arrow()

    # Ray runs a task again if its worker dies, and the functions have no effect but their result.
    done = ray.data.from_arrow([batch.to_arrow() for batch in batches]).map_batches(
        apply, batch_size=None, batch_format="pyarrow"
    )
    yield from map(pl.DataFrame, done.iter_batches(batch_size=None, batch_format="pyarrow"))


def _on_cores(function: PerRow, batches: list[pl.DataFrame], workers: int | None) -> Iterator[pl.DataFrame]:
    import joblib

    count = min(workers or joblib.cpu_count(), len(batches))
    pool = joblib.Parallel(
        count, return_as="generator", batch_size=1, idle_worker_timeout=15, initializer=collect_less_often
    )
    yield from pool(map(joblib.delayed(function), batches))


def map_batches(function: PerRow, frame: pl.DataFrame, rows: int, engine: Engine, description: str) -> pl.DataFrame:
    """`function` must be picklable. Every engine cuts the same batches, and keeps their order."""
    batches = list(frame.iter_slices(rows))
    if not batches:
        return function(frame)
    if engine.ray_address:
        results = _on_ray(function, batches, engine.ray_address)
    elif len(batches) >= _WORTH_WORKERS and engine.workers != 1:
        results = _on_cores(function, batches, engine.workers)
    else:
        results = (function(batch) for batch in batches)
    done = list(track(results, description, len(batches)))
    return pl.concat(done) if done else function(frame.clear())  # Ray passes no empty batch on
