"""A table as people save it, read into columns of text that remember their lines."""

import csv
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from pwrl._fields import check_instance
from pwrl._system import PathLike, atomic
from pwrl.errors import InputError, unknown

MAX_BYTES, MAX_ROWS, MAX_CELLS = 500_000_000, 2_000_000, 50_000_000
MISSING = ("", "n/a", "na", "nan", "null", "none", "#n/a", "<na>")
_DELIMITERS = (",", "\t", ";")
_HEADER_WITHIN = 50  # lines
_ROUNDING = 0.005  # of each prior, as when it is written with two decimals
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_GROUPED = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 or 1.234: a decimal, or over a thousand


def plain(name: object) -> str:
    """A header without the differences of case and spacing that mean nothing."""
    return re.sub(r"[\s_]+", "_", str(name).strip().casefold())


@dataclass
class Sheet:
    """Cells without their outer spaces. The index is the line of the file, or a frame's row."""

    cells: pd.DataFrame
    delimiter: str = ","
    header_line: int | None = None  # None for a DataFrame
    decimal: str = "."

    def has(self, name: str) -> bool:
        return plain(name) in map(plain, self.cells.columns)

    def column(self, name: str) -> pd.Series:
        found = [i for i, header in enumerate(self.cells.columns) if plain(header) == plain(name)]
        if not found:
            raise unknown("column", name, self.cells.columns)
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are named {name!r}. Rename all but one.")
        return self.cells.iloc[:, found[0]]

    def is_missing(self, name: str, labels: Sequence[object] = ()) -> np.ndarray:
        """Which cells are missing, where the given `labels` are real values."""
        codes, texts = pd.factorize(self.column(name))
        marks = [mark for mark in MISSING if mark not in map(label, labels)]
        return np.isin([text.lower() for text in texts], marks)[codes]

    def place(self, position: int) -> str:
        index = self.cells.index[position]
        if self.header_line is None:
            return f"Row {index} (counted from 0)"
        return f"Line {index} (row {index - self.header_line} below the header)"

    def require(self, valid: np.ndarray, name: str, problem: str) -> None:
        """Refuse the first cell of a column that is not `valid`."""
        if not np.all(valid):
            position = int(np.argmin(valid))
            cell = self.column(name).iloc[position]
            raise InputError(f"{self.place(position)}, column {name!r}: {cell[:40]!r} {problem}")

    def settle_decimal(self, names: Sequence[str], stated: str | None) -> None:
        """Tell the decimal mark from the numeric columns, unless it is `stated`."""
        usual = "," if self.delimiter == ";" else "."
        unusual = {",": ".", ".": ","}[usual]
        columns = [self.column(name) for name in names]
        holds = {mark: [mark in "".join(c.tolist()) for c in columns] for mark in ".,"}
        self.decimal = stated or usual
        if stated or not any(holds[unusual]) or any(holds[usual]):
            return
        marked = [c[c.str.contains(unusual, regex=False)] for c in columns]
        if all(cells.str.fullmatch(_GROUPED).all() for cells in marked):
            name = names[holds[unusual].index(True)]
            self.require(
                ~self.column(name).str.contains(unusual, regex=False).to_numpy(),
                name,
                f"may be a decimal or over a thousand. Pass --decimal '{unusual}' if it is a "
                "decimal, or save the table without thousands separators.",
            )
        self.decimal = unusual

    def numbers(self, name: str) -> np.ndarray:
        codes, texts = pd.factorize(self.column(name))
        values = np.array([self._number(text) for text in texts], float)[codes]
        self.require(
            ~self.is_missing(name),
            name,
            f"is missing. Fill it in, or leave such rows out with --require {name}.",
        )
        problem = f"is not a finite number with {self.decimal!r} as its decimal mark. Correct it."
        self.require(np.isfinite(values), name, problem)
        return values

    def probabilities(self, name: str) -> np.ndarray:
        values = self.numbers(name)
        self.require((values >= 0) & (values <= 1 + 1e-9), name, "is no probability. Use 0 to 1.")
        return values

    def distribution(self, names: list[str]) -> np.ndarray:
        """Columns that sum to 1 in each row, but for rounding."""
        prior = np.stack([self.probabilities(name) for name in names], axis=-1)
        total = prior.sum(-1)
        if (is_off := np.abs(total - 1) > min(_ROUNDING * len(names), 0.05) + 1e-9).any():
            raise InputError(
                f"{self.place(is_off.argmax())}, columns {names[0]!r} to {names[-1]!r}: the priors "
                f"sum to {total[is_off.argmax()]:.6g}. Make them sum to 1."
            )
        return prior / total[:, None]

    def _number(self, text: str) -> float:
        if self.decimal == ",":
            text = text.replace(".", "?").replace(",", ".")
        if re.fullmatch(_NUMBER, text):
            return float(text)
        return {"true": 1.0, "false": 0.0}.get(text.lower(), np.nan)

    def tidied(self) -> pd.DataFrame:
        """The cells as a clean file has them: decimal points, and nothing for a missing number."""
        columns = []
        for _, column in self.cells.items():
            codes, texts = pd.factorize(column)
            numbers = ["" if text.lower() in MISSING else text for text in texts]
            numbers = [text.replace(self.decimal, ".") for text in numbers]
            is_numeric = any(numbers) and all(re.fullmatch(_NUMBER, x) for x in numbers if x)
            values = np.array(numbers if is_numeric else texts, object)[codes]
            columns.append(pd.Series(values, name=column.name, dtype=object))
        return pd.concat(columns, axis=1)


def label(text: object) -> str:
    """A category's name, the same for `1`, `1.0` and `1,0`, and for either letter case."""
    return re.sub(r"^([-+]?\d+)[.,]0+$", r"\1", str(text).strip().casefold())


def read_sheet(table: PathLike | pd.DataFrame, landmarks: Sequence[str]) -> Sheet:
    """Read a table whose header is the first line with one of the columns `landmarks`."""
    if isinstance(table, pd.DataFrame):
        _check_size(len(table), table.size)
        levels = [x for x in table.index.names if x is not None and x not in table.columns]
        table = table.reset_index(levels) if levels else table
        cells = table.astype(object).where(table.notna(), "").map(lambda x: str(x).strip())
        sheet = Sheet(cells.reset_index(drop=True).rename(columns=lambda x: str(x).strip()))
    else:
        check_instance("table", table, str | os.PathLike, "a path or a DataFrame")
        try:
            sheet = _read_file(Path(table), landmarks)
        except UnicodeDecodeError as error:
            raise InputError(f"{table} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    # Without a name, or with the one that pandas gives it, is an index or a trailing delimiter.
    wanted = [
        not re.fullmatch(r"|Unnamed: \d+", name) or (position > 0 and (column != "").any())
        for position, (name, column) in enumerate(sheet.cells.items())
    ]
    cells = sheet.cells.loc[:, wanted]
    sheet.cells = cells[(cells != "").any(axis=1)]
    return sheet


def _read_file(path: Path, landmarks: Sequence[str]) -> Sheet:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB. Split it by subject.")
    with path.open(encoding="utf-8-sig", newline="") as file:
        skipped, delimiter, width = _find_header(list(islice(file, _HEADER_WITHIN)), landmarks)
        file.seek(0)
        n_rows = sum(1 for _ in islice(file, skipped + 1, skipped + MAX_ROWS + 2))
        _check_size(n_rows, n_rows * width)
        file.seek(0)
        reader = csv.reader(islice(file, skipped, None), delimiter=delimiter, strict=True)
        rows, lines, line = [], [], skipped + 1
        try:
            for row in reader:
                cells = tuple(map(str.strip, row))
                if any(cells) and len(cells) != width:
                    raise InputError(
                        f"Line {line} has {len(cells)} fields and the header has {width}. Look "
                        f"for a missing cell, or a {delimiter!r} inside one."
                    )
                if any(cells):
                    rows.append(cells)
                    lines.append(line)
                line = skipped + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"Line {line} cannot be read ({error}). Check its quotes.") from error
    return Sheet(pd.DataFrame(rows[1:], lines[1:], rows[0], dtype=object), delimiter, lines[0])


def _find_header(lines: list[str], landmarks: Sequence[str]) -> tuple[int, str, int]:
    """The number of lines above the header, its delimiter, and its number of fields."""
    widest: list[str] = []
    for skipped, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            fields = next(csv.reader([line[:100_000]], delimiter=delimiter), [])
            if sum(map(bool, fields)) > 1 and {*map(plain, landmarks)} & {*map(plain, fields)}:
                return skipped, delimiter, len(fields)
            names = [field for field in fields if field and not re.fullmatch(_NUMBER, field)]
            widest = max(widest, names, key=len)
    raise InputError(
        f"No header with the column {landmarks[0]!r} is in the first {_HEADER_WITHIN} lines (found: "
        f"{', '.join(widest)[:600] or 'nothing'}). Name the reward's column with --reward."
    )


def _check_size(n_rows: int, n_cells: int) -> None:
    if n_rows > MAX_ROWS or n_cells > MAX_CELLS:
        raise InputError(
            f"The table is past the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. Split it "
            "by subject, or drop unused columns."
        )


def with_numbers(text: pd.DataFrame) -> pd.DataFrame:
    """Turn each tidied column that holds only numbers into numbers. `007` stays text."""

    def convert(column: pd.Series) -> pd.Series:
        texts = [text for text in column.unique() if text]
        if not all(re.fullmatch(_NUMBER, x) and not re.match(r"0\d|\d{16}", x) for x in texts):
            return column
        if all(re.fullmatch(r"[-+]?\d+", x) for x in column.unique()):
            return column.astype(int)
        return column.where(column != "", "nan").astype(float)

    return pd.concat([convert(column) for _, column in text.items()], axis=1)


def write_csv(table: pd.DataFrame, path: PathLike) -> None:
    """Write a plain CSV at full precision, in which no text can act as a spreadsheet formula."""

    def disarm(cell: object) -> object:
        is_formula = isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r"))
        return f"'{cell}" if is_formula and not re.fullmatch(_NUMBER, str(cell)) else cell

    columns = [c if pd.api.types.is_numeric_dtype(c) else c.map(disarm) for _, c in table.items()]
    with atomic(path) as scratch:
        pd.concat(columns, axis=1).rename(columns=disarm).to_csv(scratch, index=False)
