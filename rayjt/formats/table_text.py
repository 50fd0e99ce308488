"""Delimited text: finding the header and the separator, cutting between rows, and parsing with PyArrow.

Every line after the header that is not blank becomes a row, or an error that names it. In a table of one column
a blank line is how an empty cell is written, so there it is a row too.
"""

import gzip
import io
import itertools
import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from rayjt.model.errors import InputError

#: Where several fit equally well the first wins: a comma inside a cell is commoner than a tab or a semicolon.
SEPARATORS = "\t;,|"
#: The longest row, in characters.
LONGEST_ROW = 1 << 24
#: The header and the separator are judged on the first rows of the file's head.
_JUDGED_ROWS = 50
_HEAD_CHARACTERS, _LEAST_HEAD_LINES = 1 << 16, 10
_QUOTED = r'"(?:[^"]++|"")*+"'


class Record(NamedTuple):
    """The cells of one row, and where it lies in a text."""

    cells: list[str]
    start: int
    stop: int

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


class TextChunk(NamedTuple):
    """Whole rows of a text table, not yet parsed."""

    data: bytes
    names: list[str]
    separator: str
    source: str
    first_line: int

    def read(self) -> pa.Table:
        # PyArrow drops a byte-order mark from the start of whatever it is given; a line to skip prevents that.
        data = b"-\n" + self.data
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data), column_names=self.names, skip_rows=1),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=True,
                    ignore_empty_lines=len(self.names) > 1,
                    invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(self.names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid as error:
            for line, count in self._rows():
                if count != len(self.names):
                    cause = f"the row has {count} cell{'s' * (count != 1)}, but the header has {len(self.names)}"
                    raise InputError(f"{self.source}, line {line}: {cause}.") from None
            raise InputError(f"{self.source}, after line {self.first_line - 1}: {error}") from None

    def place(self, row: int) -> str:
        line, _ = next(itertools.islice(self._rows(), row, None))
        return f"{self.source}, line {line}"

    def _rows(self) -> Iterator[tuple[int, int]]:
        """The line and the number of cells of each row. Only messages need them."""
        text, line, width = self.data.decode(), self.first_line, len(self.names)
        for cells, start, stop in _records(text, self.separator):
            if len(cells) == width or text[start:stop].strip():
                yield line, len(cells)
            line += text.count("\n", start, stop)


class TextReader:
    """A UTF-8 table, plain or gzipped, with any line ending."""

    def __init__(self, file: io.BufferedReader, source: str) -> None:
        self._file, self._source = file, source
        self._size = os.fstat(file.fileno()).st_size if file.seekable() else 0
        binary = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        self._text = io.TextIOWrapper(binary, encoding="utf-8-sig", errors="surrogateescape")
        self._line = 1
        head = self._read_head()
        self.separator, header = _find_header(head, source)
        if head[: header.start].strip(SEPARATORS + ' \n"'):
            line = 1 + head.count("\n", 0, header.start)
            logging.getLogger("rayjt").info(f"{source}: the header is on line {line}; the text above it is skipped.")
        self.schema = pa.schema([(name, pa.string()) for name in _column_names(header.cells)])
        self._line += head.count("\n", 0, header.stop)
        self._unread = io.StringIO(head[header.stop :])
        self._rows_in_head = max(1, head.count("\n", header.stop))
        self._row_length = max(len(header.cells), (len(head) - header.stop) // self._rows_in_head)
        edge = rf"[^{re.escape(self.separator)}\n]"
        # A quote opens a cell only at the cell's start, and must then close at its end.
        self._well_quoted = re.compile(rf'(?:[^"]++|(?<!{edge}){_QUOTED}(?!{edge})|(?<={edge})")*+')

    def chunks(self, rows: int) -> Iterator[TextChunk]:
        size = min(rows * self._row_length, LONGEST_ROW)
        while start := self._read(size):
            text = self._finish_row(start)
            if len(start) < size and len(self.schema) == 1:
                text = text.rstrip("\n")
            data = self._encode(text)
            yield TextChunk(data, self.schema.names, self.separator, self._source, self._line)
            self._line += data.count(b"\n")

    def expected_rows(self) -> int:
        seen = max(self._rows_in_head, self._line - 2)
        return seen * self._size // self._file.tell() if self._size else seen

    def _read_head(self) -> str:
        lines: list[str] = []
        length = 0
        while (len(lines) < _LEAST_HEAD_LINES or length < _HEAD_CHARACTERS) and length < LONGEST_ROW:
            if not (line := self._text.readline(LONGEST_ROW)):
                break
            if len(line) == LONGEST_ROW:
                raise self._too_long(len(lines) + 1)
            lines.append(line)
            length += len(line)
        head = "".join(lines)
        self._encode(head)
        if "\0" in head:
            raise self._not_text(head, head.index("\0"))
        return head

    def _read(self, size: int) -> str:
        start = self._unread.read(size)
        return start + self._text.read(size - len(start))

    def _finish_row(self, start: str) -> str:
        """`start`, and the rest of the row that it ends in."""
        text = start if start.endswith("\n") else start + self._read_line(start)
        checked = 0
        while (opened := self._open_quote(text, checked)) is not None:
            if re.match(_QUOTED, text[opened:]):
                raise self._error(text, opened, "a quoted cell has more text after its closing quote.")
            lines, length = [text], len(text) - opened
            while '"' not in (line := self._read_line(text)).replace('""', ""):
                length += len(line)
                if not line or length > LONGEST_ROW:
                    raise self._error(text, opened, "a quote opens a cell, and is never closed.")
                lines.append(line)
            text, checked = "".join([*lines, line]), opened
            if len(text) > len(start) + LONGEST_ROW:
                raise self._too_long(self._line + start.count("\n"))
        return text

    def _open_quote(self, text: str, start: int) -> int | None:
        if text.find('"', start) < 0:
            return None
        stop = self._well_quoted.match(text, start).end()  # type: ignore[union-attr]
        return stop if stop < len(text) else None

    def _read_line(self, before: str) -> str:
        line = self._unread.readline() or self._text.readline(LONGEST_ROW)
        if len(line) == LONGEST_ROW:
            raise self._too_long(self._line + before.count("\n"))
        return line

    def _encode(self, text: str) -> bytes:
        try:
            return text.encode()
        except UnicodeEncodeError as error:
            raise self._not_text(text, error.start) from None

    def _not_text(self, text: str, position: int) -> InputError:
        return self._error(text, position, 'this is not UTF-8 text. Save the table as "CSV UTF-8".')

    def _too_long(self, line: int) -> InputError:
        return InputError(f"{self._source}, line {line}: the row is longer than {LONGEST_ROW:,} characters.")

    def _error(self, text: str, position: int, cause: str) -> InputError:
        line = self._line + text.count("\n", 0, position)
        return InputError(f"{self._source}, line {line}: {cause}")


def _records(text: str, separator: str) -> Iterator[Record]:
    """Split text as PyArrow does, slowly, but with positions."""
    mark = re.escape(separator)
    cell = re.compile(rf"({_QUOTED})?+([^{mark}\n]*+)({mark})?")
    position = 0
    while position < len(text):
        start, cells, more = position, [], separator
        while more:
            match = cell.match(text, position)
            assert match
            quoted, plain, more = match.groups("")
            cells.append(quoted[1:-1].replace('""', '"') + plain)
            position = match.end()
        position += 1
        yield Record(cells, start, position)


def _find_header(head: str, source: str) -> tuple[str, Record]:
    """The separator that gives most rows one width, and the first row that is not a title."""
    separator, width, best = ",", 1, 0
    for candidate in SEPARATORS:
        widths = [len(record.cells) for record in _first_records(head, candidate)] if candidate in head else []
        for common, count in Counter(w for w in widths if w > 1).most_common(1):
            if count > best and (widths[0] > 1 or 2 * count > len(widths)):
                separator, width, best = candidate, common, count
    records = _first_records(head, separator)
    if not records:
        raise InputError(f"{source} is empty: a table needs a header that names its columns.")
    header = next((record for record in records if not _is_title(record, width)), records[0])
    if header is not records[0] and all(re.fullmatch(r"[-+.,\deE\s]*", cell) for cell in header.cells):
        line = 1 + head.count("\n", 0, header.start)
        raise InputError(f"{source}, line {line}: this row of {width} numbers has no header above it that names each.")
    return separator, header


def _first_records(head: str, separator: str) -> list[Record]:
    records = (record for record in _records(head, separator) if record.filled)
    return list(itertools.islice(records, _JUDGED_ROWS))


def _is_title(record: Record, width: int) -> bool:
    """Whether a row has too few words to name `width` columns. A first column of row names may have no name."""
    if len(record.cells) == width == 2 and not record.cells[0]:
        return False
    is_comment = record.cells[0].startswith("#") and len(record.cells) != width
    return is_comment or (record.filled == 1 < width) or (len(record.cells) < width and 2 * record.filled < width)


def _column_names(cells: list[str]) -> list[str]:
    """The names as written. Spreadsheets leave spare columns unnamed: all but the first are named by position."""
    first_unnamed = cells.index("") if "" in cells else -1
    return [cell or ("" if number == first_unnamed else f"column {number + 1}") for number, cell in enumerate(cells)]
