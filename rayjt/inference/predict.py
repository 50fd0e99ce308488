"""Score a table of cases: a data frame in memory, or file to file in bounded memory."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from rayjt.formats.atomic import AnyPath
from rayjt.formats.table import Chunk, TableReader, open_table
from rayjt.formats.table_writer import Encoding, Piece, choose_encoding, encode, write_pieces
from rayjt.inference.predict_columns import match_columns
from rayjt.inference.predict_labels import EMPTY, EvidenceColumn, Labels, state_codes
from rayjt.inference.predict_repeats import score_distinct
from rayjt.model.network import Model
from rayjt.report.progress import Progress
from rayjt.runtime.pool import Pool
from rayjt.runtime.resources import usable_cores
from rayjt.runtime.session import choose_target

if TYPE_CHECKING:
    from rayjt.inference.calibrator import Calibrator

Score = Callable[[np.ndarray], np.ndarray]

_STAGE = "scoring cases"
#: A chunk holds about this many cells, in and out. A very wide table's may hold four times as many.
_CHUNK_CELLS = 1 << 20
_FEW_ROWS = 512
#: A printed probability is as long as this many cells of input.
_CELLS_PER_NUMBER = 4
#: A chunk is no more than this much arithmetic, so that workers finish together and progress shows.
_CHUNK_SECONDS = 0.5
#: What it costs to parse or to print a cell.
_SECONDS_PER_CELL = 2e-8
#: Once arithmetic is this many times the cost of the text, only the arithmetic is worth spreading.
_COSTLY = 30
#: Printing floats holds the GIL, which this many threads can still share.
_FEW_THREADS = 4


class _FileJob(NamedTuple):
    """All that a worker needs to turn a chunk of the input into a piece of the output."""

    evidence: list[EvidenceColumn]
    scorer: Any
    schema: pa.Schema
    results: int
    encoding: Encoding

    @property
    def width(self) -> int:
        """The size of a row, in cells of input."""
        return len(self.schema) + (_CELLS_PER_NUMBER - 1) * self.results

    @property
    def is_costly(self) -> bool:
        return bool(self.scorer.seconds_per_row > _COSTLY * self.width * _SECONDS_PER_CELL)


class _Tally(NamedTuple):
    """How many rows were scored, and how many of them deserve a note."""

    rows: int = 0
    impossible: int = 0
    unobserved: int = 0

    @classmethod
    def of(cls, codes: np.ndarray, scores: np.ndarray) -> "_Tally":
        unobserved = codes.max(axis=0, initial=EMPTY) == EMPTY
        return cls(len(unobserved), int(np.count_nonzero(scores[0] == -np.inf)), int(np.count_nonzero(unobserved)))

    def note(self) -> None:
        say = logging.getLogger("rayjt").info
        if self.impossible:
            say(f"Impossible under the model, so given no probabilities: {self.impossible:,} of {self.rows:,} rows.")
        if self.unobserved:
            say(f"Nothing observed, so given the prior probabilities: {self.unobserved:,} of {self.rows:,} rows.")


def predict_frame(
    calibrator: "Calibrator", frame: Any, query: Iterable[str] | None = None, keep: Iterable[str] = ()
) -> Any:
    """A frame of the same kind with `log_evidence` and a `P(VAR=STATE)` column for each queried state added."""
    from rayjt.formats import table_frames

    cases = table_frames.open_frame(frame)
    keys = cases.columns
    names = [str(key) for key in keys]
    columns = match_columns(calibrator.model, names, query, keep, table_frames.SOURCE)
    evidence = _evidence_columns(calibrator.model, names, columns.evidence)
    codes = state_codes(evidence, lambda at: table_frames.arrow_column(cases, keys[at]), len(cases), table_frames.place)
    if not len(cases):
        return table_frames.with_floats(frame, cases, columns.results, np.empty((len(columns.results), 0)))
    is_used = codes.max(axis=1) > EMPTY
    observed = [column.labels.variable for column, used in zip(evidence, is_used) if used]
    scorer = calibrator.case_scorer(observed, columns.query, len(cases))
    results = len(columns.results)
    progress = calibrator.options.progress or (lambda *_: None)
    with Pool(calibrator.options.ray, calibrator.options.workers) as pool:
        spread = partial(_score_spread, pool, scorer, results, lambda done: progress(_STAGE, done, len(cases)), 0.0)
        scores = score_distinct(spread, codes if is_used.all() else codes[is_used], scorer.seconds_per_row, results)
    _Tally.of(codes, scores).note()
    return table_frames.with_floats(frame, cases, columns.results, scores)


def predict_file(
    calibrator: "Calibrator",
    cases: AnyPath,
    output: AnyPath | None,
    query: Iterable[str] | None = None,
    keep: Iterable[str] = (),
    format: str | None = None,
) -> None:
    """Score a CSV, TSV or Parquet file of any length into `output`, or to standard output if that is None."""
    encoding = choose_encoding(output, format)
    with open_table(cases) as reader:
        names = reader.schema.names
        columns = match_columns(calibrator.model, names, query, keep, os.fspath(cases))
        evidence = _evidence_columns(calibrator.model, names, columns.evidence)
        scorer = calibrator.case_scorer(list(columns.evidence.values()), columns.query, reader.expected_rows())
        fields = [*reader.schema, *(pa.field(name, pa.float64()) for name in columns.results)]
        job = _FileJob(evidence, scorer, pa.schema(fields, reader.schema.metadata), len(columns.results), encoding)
        with _file_pool(job, calibrator.options.ray, calibrator.options.workers) as pool:
            pieces = _pieces(job, reader, pool, calibrator.options.progress)
            write_pieces(pieces, job.schema, encoding, output, [cases])


def _evidence_columns(model: Model, names: Sequence[str], matched: dict[int, str]) -> list[EvidenceColumn]:
    return [EvidenceColumn(at, names[at], Labels(v, model.states[v])) for at, v in matched.items()]


def _file_pool(job: _FileJob, ray: str | None, workers: int | None) -> Pool:
    """On a few cores a local Ray would stream with four times the memory of threads, so it does not start unasked."""
    if not job.is_costly and (workers or usable_cores()) <= _FEW_THREADS:
        ray = choose_target(ray, predicted_seconds=0)
    return Pool(ray, workers)


def _rows_in_memory(cells_per_row: int) -> int:
    return max(1, _CHUNK_CELLS // cells_per_row, min(_FEW_ROWS, 4 * _CHUNK_CELLS // cells_per_row))


def _chunk_rows(cells_per_row: int, seconds_per_row: float) -> int:
    return min(_rows_in_memory(cells_per_row), 1 + int(_CHUNK_SECONDS / max(seconds_per_row, 1e-9)))


def _score_spread(
    pool: Pool, scorer: Any, results: int, show: Callable[[int], None], seconds: float, codes: np.ndarray
) -> np.ndarray:
    """Score cases on the pool's workers. `seconds` predicts the whole job, if these cases are only part of it."""
    rows = codes.shape[1]
    step = _chunk_rows(len(codes) + results, scorer.seconds_per_row)
    starts = range(0, rows, step)
    parts = (np.ascontiguousarray(codes[:, start : start + step]) for start in starts)
    scored = pool.map(_score, scorer, parts, max(seconds, rows * scorer.seconds_per_row / pool.workers))
    if len(starts) == 1:
        return list(scored).pop()
    scores = np.empty((results, rows))
    for part, start in zip(scored, starts):
        scores[:, start : start + step] = part
        show(min(rows, start + step))
    return scores


def _score(scorer: Any, codes: np.ndarray) -> np.ndarray:
    return scorer(codes)


def _pieces(job: _FileJob, reader: TableReader, pool: Pool, progress: Progress | None) -> Iterator[Piece]:
    total = _Tally()

    def show(more: int) -> None:
        if progress:
            progress(_STAGE, total.rows + more, max(total.rows + more, reader.expected_rows()))

    width, arithmetic = job.width, job.scorer.seconds_per_row
    seconds = reader.expected_rows() * (arithmetic + width * _SECONDS_PER_CELL) / pool.workers
    scored: Iterator[tuple[Piece, _Tally]]
    if job.is_costly:
        # Long chunks find more repeats; their distinct cases are then dealt out a few at a time.
        spread = partial(_score_spread, pool, job.scorer, job.results, show, seconds)
        scored = (_score_chunk(job, chunk, spread) for chunk in reader.chunks(_rows_in_memory(width)))
    else:
        scored = pool.map(_score_chunk, job, reader.chunks(_chunk_rows(width, arithmetic)), seconds)
    for piece, tally in scored:
        show(tally.rows)
        total = _Tally(*map(sum, zip(total, tally)))
        yield piece
    total.note()


def _score_chunk(job: _FileJob, chunk: Chunk, score: Score | None = None) -> tuple[Piece, _Tally]:
    cases = chunk.read()
    if not len(cases):
        return encode(job.schema.empty_table(), job.encoding), _Tally()
    codes = state_codes(job.evidence, cases.column, len(cases), chunk.place)
    scores = score_distinct(score or job.scorer, codes, job.scorer.seconds_per_row, job.results)
    table = pa.Table.from_arrays([*cases.columns, *map(pa.array, scores)], schema=job.schema)
    return encode(table, job.encoding), _Tally.of(codes, scores)
