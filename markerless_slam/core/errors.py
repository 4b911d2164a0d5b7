"""The one exception that users see without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(Exception):
    """Something that the user gave us cannot be used; the message names it and says why."""


@contextmanager
def reading(path: Path | str, *causes: type[Exception]) -> Iterator[None]:
    """Blame `path` for the usual parsing errors, and for any of `causes`, raised in the block."""
    blamed: tuple[type[Exception], ...] = (ValueError, IndexError, TypeError, *causes)
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror or error}") from error
    except KeyError as error:
        raise InputError(f"{path}: {error} is missing") from error
    except blamed as error:
        raise InputError(f"{path}: {error}") from error
