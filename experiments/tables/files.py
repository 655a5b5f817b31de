"""Tables as people save them, read into sheets of text."""

import csv
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from pwrl._fields import check_instance
from pwrl._system import PathLike
from pwrl.errors import InputError, PwrlError
from pwrl.experiments.tables.sheet import (
    LINES_PER_FILE,
    NUMBER,
    UNSAVED,
    Sheet,
    Source,
    composed,
    plain,
)

MAX_BYTES, MAX_ROWS, MAX_CELLS = 500_000_000, 2_000_000, 50_000_000
_HEADER_WITHIN = 50  # lines
_EXPORTS = {
    ".mat": "In MATLAB, save the trials with writetable(T, 'trials.csv').",
    ".rds": "In R, save the trials with write.csv.",
    ".rdata": "In R, save the trials with write.csv.",
    ".sav": "In SPSS, export it as CSV.",
    ".dta": "In Stata, use `export delimited`.",
    ".xls": "Save it as .xlsx or as 'CSV UTF-8'.",
    ".ods": "Save it as .xlsx or as CSV in UTF-8.",
    ".txt": "Save it as UTF-8; E-Prime does so if its 'Unicode' box is not ticked.",
}

Tables: TypeAlias = PathLike | pd.DataFrame | Sequence[PathLike]
Row = tuple[int, Sequence[str]]  # a line's number, and its cells


def read_sheet(table: Tables, landmarks: Sequence[str]) -> Sheet:
    """Read a table, or several, whose header is the first line with one of the `landmarks`.

    The first of those is no name, but the option that gives the second.
    """
    if isinstance(table, pd.DataFrame):
        return _tidy(_from_frame(table))
    paths: list[Any] = list(table) if isinstance(table, list | tuple) and table else [table]
    for path in paths:
        check_instance("table", path, str | os.PathLike, "a path, a list of paths or a DataFrame")
    files = [Path(path) for path in paths]
    if len({file.resolve() for file in files}) < len(files):
        raise InputError("A file is given twice, so its trials would count twice. Give each once.")
    if sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise InputError(
            f"{files[0]} is over {MAX_BYTES // 10**6} MB with any others. Split it by subject."
        )
    sheets: list[Sheet] = []
    for file in files:
        try:
            sheets.append(_tidy(_read_file(file, landmarks)))
        except InputError as error:
            raise InputError(f"{file}: {error}") if len(files) > 1 else error from None
        _check_size(sum(len(x.cells) for x in sheets), sum(x.cells.size for x in sheets))
    return sheets[0] if len(sheets) == 1 else _join(sheets, files)


def _join(sheets: list[Sheet], files: list[Path]) -> Sheet:
    """One below another, with columns matched by name. A column that a file lacks is empty."""
    spelling = {plain(name): name for sheet in sheets[::-1] for name in sheet.cells.columns}
    are_distinct = len({file.name for file in files}) == len(files)
    frames, sources = [], []
    for number, (sheet, file) in enumerate(zip(sheets, files, strict=True)):
        cells = sheet.cells
        if len({*map(plain, cells.columns)}) == cells.shape[1]:
            cells = cells.rename(columns=lambda name: spelling[plain(name)])
        elif cells.columns.has_duplicates:
            raise InputError(f"{file} has two columns of the same name. Rename one.")
        frames.append(cells.set_axis(cells.index + number * LINES_PER_FILE))
        sources.append(Source(file.name if are_distinct else str(file), *sheet.sources[0][1:]))
    joined = Sheet(pd.concat(frames).fillna(""), sources, sheets[0].delimiter)
    return joined if joined.has("file") else joined.with_file_names()


def _from_frame(table: pd.DataFrame) -> Sheet:
    _check_size(len(table), table.size)
    levels = [x for x in table.index.names if x is not None and x not in table.columns]
    table = table.reset_index(levels) if levels else table
    table = table.copy()
    for position, dtype in enumerate(table.dtypes):
        # Widened as a number, a single-precision 0.1 would be 0.10000000149.
        if pd.api.types.is_float_dtype(dtype) and dtype.itemsize < 8:
            narrow = table.iloc[:, position].to_numpy(f"f{dtype.itemsize}", na_value=float("nan"))
            table.isetitem(position, narrow.astype(str).astype(float))
    cells = table.astype(object).where(table.notna(), "").map(lambda x: _strip(composed(x)))
    cells = cells.reset_index(drop=True).rename(columns=lambda x: composed(x).strip())
    return Sheet(cells, [Source("", None)])


def _strip(cell: str) -> str:
    """Outer spaces mean nothing, but a cell of only spaces may be the space bar."""
    return cell.strip() or (" " if cell.startswith(" ") else "")


def _tidy(sheet: Sheet) -> Sheet:
    # Without a name, or with the one that pandas gives it, is an index or a trailing delimiter.
    is_filled = ~sheet.cells.isin(["", " "])
    wanted = [
        not re.fullmatch(r"|Unnamed: \d+", name)
        or (position > 0 and is_filled.iloc[:, position].any())
        for position, name in enumerate(sheet.cells.columns)
    ]
    sheet.cells = sheet.cells.loc[is_filled.loc[:, wanted].any(axis=1), wanted]
    return sheet


def _read_file(path: Path, landmarks: Sequence[str]) -> Sheet:
    suffix = path.suffix.lower()
    if suffix in (".gz", ".bz2", ".xz", ".zip", ".zst", ".7z"):
        raise InputError(f"{path} is compressed. Unpack it, and give the table that is inside.")
    if suffix == ".parquet":
        with _through_pandas(path):
            # Otherwise one empty cell turns a column of long integers into rounded floats.
            cells = _from_frame(pd.read_parquet(path, dtype_backend="numpy_nullable")).cells
        return Sheet(cells, [Source(path.name, None)])
    if suffix == ".xlsx":
        with _through_pandas(path):
            frame = _read_workbook(path)
        rows = list(enumerate(_from_frame(frame).cells.to_numpy().tolist(), start=1))
        skipped = _find_header([[row] for _, row in rows[:_HEADER_WITHIN]], landmarks)[0]
        return _from_rows(rows[skipped:], path, ",")
    try:
        return _read_text(path, landmarks)
    except UnicodeDecodeError as error:
        remedy = _EXPORTS.get(suffix, "Save it as 'CSV UTF-8'.")
        raise InputError(f"{path} is not UTF-8 text. {remedy}") from error


def _read_workbook(path: Path) -> pd.DataFrame:
    """The first visible sheet. Pandas would read an error or an unsaved formula as empty."""
    from openpyxl import load_workbook

    def rows(as_values: bool) -> Iterator[Any]:
        with closing(load_workbook(path, read_only=True, data_only=as_values)) as book:
            sheet = next(x for x in book.worksheets if x.sheet_state == "visible")
            sheet.reset_dimensions()  # some programs store wrong ones
            yield from islice(sheet.iter_rows(), MAX_ROWS + 1)

    pairs = [list(zip(*x, strict=True)) for x in zip(rows(True), rows(False), strict=True)]
    # Some programs that write formulas without computing them store a 0 for each.
    were_computed = any(
        stored.value != 0 and stored.value is not None
        for row in pairs
        for stored, typed in row
        if typed.data_type == "f"
    )

    def content(stored: Any, typed: Any) -> Any:
        is_placeholder = stored.value is None or not were_computed
        is_unsaved = typed.data_type == "f" and stored.data_type == "n" and is_placeholder
        return UNSAVED if is_unsaved else stored.value

    columns = zip_longest(*([content(*pair) for pair in row] for row in pairs))
    return pd.DataFrame(list(columns), dtype=object).T


@contextmanager
def _through_pandas(path: Path) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise PwrlError(
            f"To read {path.suffix} files, install pwrl with its `tables` extra."
        ) from error
    except InputError:
        raise
    except Exception as error:  # each engine has errors of its own
        raise InputError(
            f"{path} cannot be read as {path.suffix} ({error}). Save it again."
        ) from error


def _read_text(path: Path, landmarks: Sequence[str]) -> Sheet:
    limit = csv.field_size_limit(MAX_BYTES)
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = list(islice(file, _HEADER_WITHIN))
            # Spaces come last, as a title would otherwise pass for a header.
            splits: Any = [[next(_reader([x], mark, False), []) for mark in ",\t; "] for x in lines]
            skipped, choice = _find_header(splits, landmarks)
            delimiter = ",\t; "[choice]
            file.seek(0)
            n_rows = sum(1 for _ in islice(file, skipped + 1, skipped + MAX_ROWS + 2))
            _check_size(n_rows, n_rows * len(splits[skipped][choice]))
            file.seek(0)
            reader, continued = _reader(islice(file, skipped, None), delimiter, True), list[int]()
            rows = list(_numbered(reader, skipped, continued))
    finally:
        csv.field_size_limit(limit)
    # In a file with commas, an unquoted decimal comma would also make every row one longer.
    names_rows = delimiter != "," or "".join(lines[skipped + 1 : skipped + 2]).startswith('"')
    return _from_rows(_without_row_names(rows) if names_rows else rows, path, delimiter, continued)


def _reader(lines: Iterable[str], delimiter: str, strict: bool) -> Any:
    lines = map(composed, lines)
    if delimiter == " ":
        lines = (line.strip(" \r\n") + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=delimiter == " ")


def _numbered(reader: Any, skipped: int, continued: list[int]) -> Iterator[Row]:
    """The rows that are not empty. A row's lines after its first are added to `continued`."""
    line = skipped + 1
    try:
        for row in reader:
            cells = tuple(map(str.strip, row))
            # Where separators are followed by spaces, an empty cell has one too.
            is_padded = (
                any(cell and cell != raw for cell, raw in zip(cells, row, strict=True))
                if " " in row
                else True
            )
            if reader.line_num + skipped > line and _swallows_rows(row, reader.dialect.delimiter):
                raise InputError(
                    f"Line {line} has a quotation mark that closes only on line "
                    f"{reader.line_num + skipped}, so the rows between would be read as one "
                    "cell. Delete both marks."
                )
            if any(cells):
                yield line, cells if is_padded else tuple(map(_strip, row))
            continued.extend(range(line + 1, skipped + reader.line_num + 1))
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"Line {line} cannot be read ({error}). Check its quotes.") from error


def _swallows_rows(row: Sequence[str], delimiter: str) -> bool:
    """Whether each line of a row that has several would be a whole row by itself."""
    lines = filter(None, delimiter.join(row).splitlines())
    return len(row) > 1 and all(line.count(delimiter) >= len(row) - 1 for line in lines)


def _without_row_names(rows: list[Row]) -> list[Row]:
    """R's write.table puts each row's name before it, and nothing above the names."""
    header, body = rows[0], rows[1:]
    is_longer = all(len(row) == len(header[1]) + 1 for _, row in body)
    is_named = len({row[0] for _, row in body}) == len(body) and any(row[-1] for _, row in body)
    if not (is_longer and is_named):
        return rows
    logging.getLogger("pwrl").warning(
        "Every row has one field more than the header. The first is taken for R's row name and "
        "left out. If the header lacks a name instead, add it."
    )
    return [header, *((line, row[1:]) for line, row in body)]


def _from_rows(rows: list[Row], path: Path, delimiter: str, continued: Sequence[int] = ()) -> Sheet:
    (header_line, header), *body = rows
    header = [name.strip() for name in header]
    # Files that were joined end to end repeat their header, each with its byte-order mark.
    body = [
        x
        for x in body
        if x[1][-1].strip() != header[-1] or [y.strip('\ufeff" ') for y in x[1]] != header
    ]
    if len(header) > 2 and body and len(body[-1][1]) == 1:
        line, (text,) = body.pop()
        logging.getLogger("pwrl").warning(
            f"The last line of {path.name} ({line}) has only {text[:40]!r}, and is left out."
        )
    for line, row in body:
        if len(row) != len(header):
            raise InputError(
                f"Line {line} has {len(row)} fields and the header has {len(header)}. Look for a "
                f"missing cell, or a {delimiter!r} inside one."
            )
    cells = pd.DataFrame([row for _, row in body], [line for line, _ in body], header, dtype=object)
    return Sheet(cells, [Source(path.name, header_line, continued)], delimiter)


def _find_header(lines: list[list[list[str]]], landmarks: Sequence[str]) -> tuple[int, int]:
    """The number of lines above the header, and which way of splitting a line finds it."""
    wanted, widest = {*map(plain, landmarks)}, []  # type: ignore[var-annotated]
    places = [(line, way) for line, ways in enumerate(lines) for way in range(len(ways))]
    for line, way in sorted(places, key=lambda place: place[1] == 3):
        fields = [field.strip() for field in lines[line][way]]
        if sum(map(bool, fields)) > 1 and wanted & {*map(plain, fields)}:
            return line, way
        widest = max(widest, [x for x in fields if x and not re.fullmatch(NUMBER, x)], key=len)
    for line, (fields, *_) in enumerate(lines):  # a table of one column
        if len(fields) == 1 and plain(fields[0]) in wanted:
            return line, 1
    raise InputError(
        f"No header with the column {landmarks[1]!r} is in the first {_HEADER_WITHIN} lines "
        f"(found: {', '.join(widest)[:600] or 'nothing'}). Add it, or name the column that "
        f"stands for it with {landmarks[0]}."
    )


def _check_size(n_rows: int, n_cells: int) -> None:
    if n_rows > MAX_ROWS or n_cells > MAX_CELLS:
        raise InputError(
            f"The table is past the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. Split it "
            "by subject, or drop unused columns."
        )
