"""A file of named records that grows at its end, so that saving costs only what is new.

It is a row of `store` records. The first is a header, `[name, record]` sets a name, and `[[name, ...], None]` removes
some. Any beginning of the row is a whole file too, so a write that is cut short loses nothing but itself.
"""

import contextlib
import fcntl
import io
import logging
import os
from collections.abc import Iterable, Iterator
from typing import Any

import msgpack

from rayjt.formats.atomic import AnyPath, check_output, replacing
from rayjt.formats.source import named
from rayjt.formats.store import pack, unpack
from rayjt.model.errors import InputError

#: While in use, the file is written anew once what is outdated exceeds both this and the rest. A file that
#: holds less is written anew when it is closed.
_OUTDATED_BYTES = 2**26
#: Enough of a file's start to tell what it is.
_START_BYTES = 2**16
_log = logging.getLogger("rayjt")


class RecordLog:
    """Opening changes no file that exists; a new or empty one gets `header`. One process at a time may have it open.

    If a write fails, as on a full disk, that is reported and later ones are left out: it must not end a long job.
    """

    def __init__(self, path: AnyPath, kind: str, version: int, header: Any) -> None:
        check_output(path)
        if os.path.exists(path) and not os.path.isfile(path):
            raise InputError(f"Cannot write {path}: it is not a regular file.")
        self._path, self._kind, self._version = path, kind, version
        #: Where each name's record starts, and its length; under None, the header's.
        self._places: dict[str | None, tuple[int, int]] = {}
        self._end, self._is_trimmed, self._has_failed = 0, False, False
        self._file = _opened_alone(path)
        try:
            if not os.fstat(self._file.fileno()).st_size:
                self._write(pack(kind, version, header), 0)
            self.header = self._read_through()
        except BaseException:
            self._file.close()
            raise

    def names(self, prefix: str = "") -> list[str]:
        return [name for name in self._places if name is not None and name.startswith(prefix)]

    def get(self, name: str) -> Any:
        """The record of that name, or None."""
        return self._record_at(*self._places[name])[1] if name in self._places else None

    def put(self, name: str, record: Any) -> None:
        with self._unless_failing():
            if not self._has_failed:
                self._places[name] = self._append([name, record])

    def discard(self, names: Iterable[str]) -> None:
        with self._unless_failing():
            if (gone := list(names)) and not self._has_failed:
                self._append([gone, None])
                for name in gone:
                    del self._places[name]

    def sync(self, is_last: bool = False) -> None:
        """Return once all that was written would outlive the machine."""
        live = sum(length for _, length in self._places.values())
        bearable = 0 if is_last and live < _OUTDATED_BYTES else max(live, _OUTDATED_BYTES)
        with self._unless_failing():
            if self._end - live > bearable and not self._has_failed:
                self._compact()
            os.fsync(self._file.fileno())

    def close(self) -> None:
        try:
            if self._is_trimmed:
                self.sync(is_last=True)
        finally:
            self._file.close()

    def _read_through(self) -> Any:
        """Note where each record lies, and return the header."""
        places = _places_in(self._file)
        self._places[None] = _, self._end = next(places, (0, _START_BYTES))
        header = self._record_at(0, self._end)
        try:
            for start, length in places:
                name, _ = self._record_at(start, length)
                if isinstance(name, str):
                    self._places[name] = start, length
                else:
                    for gone in name:
                        self._places.pop(gone, None)
                self._end = start + length
        except (InputError, TypeError, ValueError):
            _log.warning("%s is damaged from byte %d on. Only what comes before that is used.", self._path, self._end)
        return header

    def _record_at(self, start: int, length: int) -> Any:
        try:
            return unpack(os.pread(self._file.fileno(), length, start), self._kind, self._version)
        except InputError as error:
            raise named(self._path, error) from None

    def _append(self, record: Any) -> tuple[int, int]:
        if not self._is_trimmed:  # What lies beyond the last whole record must not come to follow a new one.
            self._file.truncate(self._end)
        content, start, self._is_trimmed = pack(self._kind, self._version, record), self._end, False
        self._write(content, start)
        self._end, self._is_trimmed = start + len(content), True
        return start, len(content)

    def _write(self, content: bytes, start: int) -> None:
        written = 0
        while written < len(content):
            written += os.pwrite(self._file.fileno(), memoryview(content)[written:], start + written)

    def _compact(self) -> None:
        places, old = {}, self._file
        self._has_failed = True  # Until the file and the places agree again, should an interrupt come.
        with replacing(self._path) as temporary:
            with open(temporary, "wb") as file:
                for name, (start, length) in self._places.items():
                    places[name] = file.tell(), file.write(os.pread(old.fileno(), length, start))
                end = file.tell()
            new = _opened_alone(temporary)
        self._file, self._places, self._end, self._has_failed = new, places, end, False
        old.close()

    @contextlib.contextmanager
    def _unless_failing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, InputError) as error:
            self._has_failed = True
            cause = f"Cannot write {self._path}: {error.strerror}." if isinstance(error, OSError) else error
            _log.warning("%s It keeps what it had, and the job goes on without it.", cause)


def _opened_alone(path: AnyPath) -> io.FileIO:
    file = io.FileIO(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise InputError(f"{path} is in use by another run. Wait for that to end, or name another file.") from None
    except OSError:  # Some cluster file systems have no locks.
        pass
    return file


def _places_in(file: io.FileIO) -> Iterator[tuple[int, int]]:
    """The start and length of each msgpack value, up to one that is cut short or is none."""
    values, start = msgpack.Unpacker(file, max_buffer_size=0), 0
    with contextlib.suppress(msgpack.UnpackException, ValueError):
        while True:
            values.skip()
            yield start, values.tell() - start
            start = values.tell()
