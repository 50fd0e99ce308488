"""Tables of cases: CSV and TSV (plain or gzipped) and Parquet, read strictly, in chunks of PyArrow columns.

Cutting a file into chunks is cheap and in order. A chunk can be pickled, and parsed on any thread or machine.
"""

import os
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, NamedTuple, Protocol

import pyarrow as pa

from rayjt.formats.table_text import TextReader
from rayjt.model.errors import InputError

_WHOLE_FILE_CHUNK_CELLS = 4_000_000


class Chunk(Protocol):
    """Consecutive rows of a table."""

    def read(self) -> pa.Table:
        """The rows. A text file's cells are strings as written, and null where empty; Parquet keeps its types."""

    def place(self, row: int) -> str:
        """Where a row of this chunk is, for a message: "cases.csv, line 7"."""


class TableReader(Protocol):
    """An open table. `separator` is empty for Parquet."""

    schema: pa.Schema
    separator: str

    def chunks(self, rows: int) -> Iterator[Chunk]:
        """The table in order, about `rows` rows at a time."""

    def expected_rows(self) -> int:
        """An estimate of the table's length, which improves as it is read. For a pipe, the rows seen so far."""


class Rows(NamedTuple):
    """A chunk that is already parsed. `first` counts the rows before it."""

    columns: pa.Table
    source: str
    first: int = 0

    def read(self) -> pa.Table:
        return self.columns

    def place(self, row: int) -> str:
        return f"{self.source}, row {self.first + row + 1}"


class WholeTable(NamedTuple):
    """Every row of a table, and the chunks that they came from with the length of each."""

    columns: pa.Table
    separator: str
    chunks: Sequence[tuple[Chunk, int]]

    def place(self, row: int) -> str:
        """Where a row is, for a message: "cases.csv, line 7"."""
        for chunk, length in self.chunks:
            if row < length:
                return chunk.place(row)
            row -= length
        raise IndexError(row)


@contextmanager
def open_table(path: str | os.PathLike[str]) -> Iterator[TableReader]:
    """Open a table, whose first bytes tell its format. A text table may come from a pipe."""
    source = os.fspath(path)
    with ExitStack() as stack:
        with _naming_damage(source):
            file = stack.enter_context(open(source, "rb"))
            start = file.peek(4)[:4]
            if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
                raise InputError(f"{source} is a workbook or an archive. Save the table as CSV, TSV or Parquet.")
            is_parquet = start == b"PAR1" and not file.peek(5)[4:5].decode("latin-1").isprintable()
            reader = _ParquetReader(file, source) if is_parquet else TextReader(file, source)
        check_names(reader.schema.names, source)
        yield _Guarded(reader, source)


def read_table(path: str | os.PathLike[str]) -> WholeTable:
    """Read a whole table into memory."""
    with open_table(path) as reader:
        chunks = list(reader.chunks(max(64, _WHOLE_FILE_CHUNK_CELLS // max(1, len(reader.schema)))))
    parts = [chunk.read() for chunk in chunks]
    columns = pa.concat_tables(parts or [reader.schema.empty_table()])
    return WholeTable(columns, reader.separator, list(zip(chunks, map(len, parts))))


def check_names(names: Sequence[Any], source: str) -> None:
    """Refuse a table with two columns of one name."""
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{source} has {count} columns named {name!r}.")


@contextmanager
def _naming_damage(source: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, UnicodeError, zlib.error, pa.ArrowException) as error:
        raise InputError(f"Cannot read {source}: {getattr(error, 'strerror', None) or error}") from None


class _Guarded:
    """A reader that reports damage met part of the way through as bad input."""

    def __init__(self, reader: TableReader, source: str) -> None:
        self.schema, self.separator = reader.schema, reader.separator
        self._reader, self._source = reader, source

    def chunks(self, rows: int) -> Iterator[Chunk]:
        with _naming_damage(self._source):
            yield from self._reader.chunks(rows)

    def expected_rows(self) -> int:
        return self._reader.expected_rows()


class _ParquetReader:
    separator = ""

    def __init__(self, file: BinaryIO, source: str) -> None:
        import pyarrow.parquet as pq

        self._file = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True)
        self._source = source
        self.schema = self._file.schema_arrow

    def chunks(self, rows: int) -> Iterator[Chunk]:
        first = 0
        for batch in self._file.iter_batches(rows, use_threads=False):
            batch.validate(full=True)
            yield Rows(pa.Table.from_batches([batch]), self._source, first)
            first += len(batch)

    def expected_rows(self) -> int:
        return int(self._file.metadata.num_rows)
