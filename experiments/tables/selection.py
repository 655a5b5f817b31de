"""The rows of a table that are wanted, with their derived columns, and which had a response."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pwrl._fields import check_instance
from pwrl.errors import InputError
from pwrl.experiments.tables.columns import Columns, missing_codes
from pwrl.experiments.tables.derive import Formula
from pwrl.experiments.tables.files import Tables, read_sheet
from pwrl.experiments.tables.sheet import MISSING, SPACE, Sheet, label, plain

_log = logging.getLogger("pwrl")


def select_rows(table: Tables, columns: Columns, landmarks: Sequence[str]) -> Sheet:
    """Every table is read through this. Its `landmarks` are an option, and names in the header."""
    check_instance("columns", columns, Columns, "a pwrl.Columns")
    formulas = list(map(Formula, columns.derive))
    inputs = [name for formula in formulas for name in formula.columns]
    derived = {plain(formula.name) for formula in formulas}
    whole = read_sheet(table, [*landmarks, *inputs])
    named = [*inputs, *np.ravel(columns.subject or ()), *np.ravel(columns.block or ())]
    if "file" in map(plain, named) and not whole.has("file") and whole.sources[0].name:
        whole = whole.with_file_names()
    # Rows that will be left out, such as instructions, need not hold numbers.
    where = columns.where or {}
    sheet = _matching(whole, {name: x for name, x in where.items() if plain(name) not in derived})
    if formulas:
        sheet.settle_decimal(
            [x for x in (*inputs, columns.reward) if sheet.has(x)], columns.decimal
        )
    whole = replace(whole, decimal=sheet.decimal, is_strict=False)
    for number, formula in enumerate(formulas):
        sheet = sheet.with_column(formula.name, formula.evaluate(sheet, whole))
        if any(later.reads_neighbours for later in formulas[number + 1 :]):
            whole = whole.with_column(formula.name, formula.evaluate(whole, whole))
    return _matching(sheet, {name: x for name, x in where.items() if plain(name) in derived})


def _matching(sheet: Sheet, where: Mapping[str, object]) -> Sheet:
    for name, values in where.items():
        given = values if isinstance(values, list | tuple) else [values]
        codes, texts = pd.factorize(sheet.intact(name))
        matches = np.isin([label(text) for text in texts], [label(x) for x in given])
        # The command line splits a list at its commas, and so also a label that has one.
        joined = label(",".join(map(str, given)))
        is_joined = np.array([label(re.sub(r"\s*,\s*", ",", x)) == joined for x in texts], bool)
        if not matches.any():
            matches = is_joined
        elif len(given) > 1 and is_joined.any():
            _log.warning(
                f"Rows with {name} = {texts[is_joined][0]!r} are left out. To select them, put "
                "that label in double quotes."
            )
        if not matches.any():
            raise InputError(
                f"No row has {name} = {' or '.join(map(label, given))}. Values there: "
                f"{', '.join(texts[:10])}."
            )
        sheet = replace(sheet, cells=sheet.cells[matches[codes]])
    return sheet


def columns_named(sheet: Sheet, role: str, given: str | Sequence[str] | None) -> list[str]:
    """Those that name the subject or the block."""
    if given is None:
        return [role] if sheet.has(role) else []
    if not isinstance(given, str):
        return list(given)
    if not given:
        return []
    return [given] if sheet.has(given) else [name.strip() for name in given.split(",")]


def with_a_response(sheet: Sheet, columns: Columns, action: str | None) -> np.ndarray:
    answered = np.ones(len(sheet.cells), bool)
    for code in columns.missing:
        if owner := str(code).rpartition("=")[0]:
            sheet.column(owner)  # which refuses a misspelt name
    # Codes are those of the file: a derived 0 is no miss because a recorded 0 is one.
    coded: dict[str, Any] = {}

    def has_code(name: str, labels: Sequence[Any] = ()) -> np.ndarray:
        if plain(name) in coded:
            return coded[plain(name)]
        codes = {*missing_codes(columns, name)} - {*map(label, labels)}
        return sheet.is_missing(name, MISSING, list(codes))

    for formula in map(Formula, columns.derive):
        coded[plain(formula.name)] = np.any([~answered, *map(has_code, formula.own_columns)], 0)
    for name, option in {columns.report: "states", action: "actions"}.items():
        listed = getattr(columns, option) or ()
        if name and not listed and SPACE not in missing_codes(columns, name):
            problem = (
                f"is blank, as the space bar is often saved. List the {option} with --{option}, "
                f"naming this one {SPACE!r}; or if it marks a miss, give --missing {SPACE}."
            )
            sheet.require((sheet.column(name) != " ").to_numpy(), name, problem)
        if name:
            answered &= ~(sheet.is_missing(name, listed) | has_code(name, listed))
    for name in columns.require:
        answered &= ~(sheet.is_missing(name) | has_code(name))
    if not answered.any():
        raise InputError("The table has no trial with a response below its header.")
    return answered
