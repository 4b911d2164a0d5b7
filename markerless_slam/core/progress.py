"""Progress bars on stderr, which stay out of the way of quick work and of log files."""

import sys
import threading
from typing import Any

from tqdm import tqdm

# The default lock is a semaphore, which Python reports as leaked when a worker process is ended.
tqdm.set_lock(threading.RLock())


def progress(iterable: Any = None, **settings: Any) -> tqdm:
    pause = 0.2 if sys.stderr.isatty() else 10.0
    return tqdm(iterable, leave=False, delay=max(pause, 1.0), mininterval=pause, maxinterval=pause, **settings)
