"""Loads PyTorch's snapshot pickles as plain data, without running anything that they name."""

import gc
import os
import pickle
from typing import BinaryIO, NoReturn

from whyoom.errors import WhyoomError
from whyoom.sizes import format_size

SIZE_LIMIT = 2**30
MAGIC_SIZE = 2


def is_pickle(start: bytes) -> bool:
    """Protocols 2 and up start with bytes that no text does."""
    return start in {pickle.PROTO + bytes([n]) for n in range(2, pickle.HIGHEST_PROTOCOL + 1)}


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str, /) -> NoReturn:
        raise WhyoomError(
            f"it names {f'{module}.{name}':.100}, and loading that could run code; "
            "PyTorch's snapshots hold plain data only"
        )


class _LimitedReader:
    """A stream, after `start` has been taken from it, that refuses to pass the size limit."""

    def __init__(self, start: bytes, stream: BinaryIO) -> None:
        self._start = start
        self._stream = stream
        self._total = 0

    def read(self, size: int, /) -> bytes:
        self._total += size
        _check_size(self._total)
        head, self._start = self._start[:size], self._start[size:]
        data = head + self._stream.read(size - len(head))
        if len(data) < size:
            raise EOFError
        return data

    def readline(self) -> bytes:
        line = self._stream.readline(1000)
        self._total += len(line)
        _check_size(self._total)
        return line


def _check_size(size: int) -> None:
    if size > SIZE_LIMIT:
        raise WhyoomError(
            f"it is over the limit of {format_size(SIZE_LIMIT)}; record fewer events with "
            "_record_memory_history(max_entries=100_000)"
        )


def load_snapshot(start: bytes, stream: BinaryIO) -> object:
    """Load the pickle whose first bytes were `start`. A WhyoomError says what is wrong with it."""
    _check_size(os.fstat(stream.fileno()).st_size)
    gc.disable()  # It would search millions of new containers again and again, and find nothing.
    try:
        return _DataUnpickler(_LimitedReader(start, stream)).load()
    except EOFError as error:
        raise WhyoomError("it is cut short; copy or dump it again") from error
    except (WhyoomError, OSError, MemoryError):
        raise
    except Exception as error:  # The pickle module documents no closed list for damaged input.
        raise WhyoomError(f"it is a damaged pickle ({error!s:.100})") from error
    finally:
        gc.enable()
