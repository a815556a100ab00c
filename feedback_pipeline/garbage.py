"""Python's cycle collector, tuned for the processes that are ours alone: the commands and their workers."""

import atexit
import gc

_ALLOCATIONS = 100_000  # between collections. Python 3.11's own is 700.


def collect_less_often() -> None:
    """Libraries, word lists and caches are millions of objects that stay, and each full collection walks them all."""
    gc.set_threshold(_ALLOCATIONS)
    atexit.register(gc.freeze)  # which spares the walks at exit
