"""Whose trials a table holds."""

import re

import numpy as np
import pandas as pd

from pwrl.errors import InputError
from pwrl.experiments.tables.labels import groups
from pwrl.experiments.tables.sheet import Sheet, plain

_WHO = "subject|subj|sub|participant|ppt|person|patient|worker|user|animal|mouse|rat|monkey"
_HEADER = (
    rf"(?:{_WHO})s?[._ -]?(?:id|idx|no|nr|num|number|code|name)?|idx?|[ps]id|prolific_pid|name"
)
_LABEL = rf"(?:{_WHO}|p|s|pp|vp)[._ -]?\d+"
_COUNTER = r"trial[._]?(?:n|no|nr|num|number|index)?"


def read_subjects(
    sheet: Sheet, names: list[str], group: str | None
) -> tuple[np.ndarray, list[str], pd.DataFrame | None]:
    """Each row's subject, the subjects' names, and each one's `person` and `group`.

    With a group, a subject is a person in one group, and is named "person/group".
    """
    if not group:
        return *groups(sheet, names), None
    names = [x for x in names if sheet.column(x).name != sheet.column(group).name]
    subject, subjects = groups(sheet, [*names, group])
    first = np.unique(subject, return_index=True)[1]
    (person, people), (level, levels) = groups(sheet, names), groups(sheet, [group])
    members = {"person": np.array(people)[person[first]], "group": np.array(levels)[level[first]]}
    return subject, subjects, pd.DataFrame(members)


def refuse_pooling(sheet: Sheet, block: np.ndarray, taken: list[str]) -> None:
    """Refuse a table that names no subjects, if a block of it seems to hold several people.

    The columns in `taken` have other roles.
    """
    remedy = 'If all rows are one subject\'s, give --subject "".'
    for name, cells in sheet.cells.items():
        if plain(name) in map(plain, taken):
            continue
        codes, labels = pd.factorize(cells)
        n_labels = pd.Series(codes).groupby(block).nunique().max()
        comes_in_runs = np.count_nonzero(np.diff(codes)) + 1 == len(labels)
        seems_people = (
            re.fullmatch(_HEADER, plain(name))
            or (name == "file" and len(sheet.sources) > 1)
            or (comes_in_runs and all(re.fullmatch(_LABEL, x.casefold()) for x in labels))
        )
        if seems_people and 1 < len(labels) <= len(cells) / 2 and (n_labels > 1 or name != "file"):
            raise InputError(
                f"Column {name!r} seems to name {len(labels):,} subjects, whose trials would be "
                f'pooled. Give --subject "{name}". {remedy}'
            )
    for name, cells in sheet.cells.items():
        if re.fullmatch(_COUNTER, plain(name)):
            steps = pd.to_numeric(cells, errors="coerce").groupby(block).diff()
            if (starts_again := (steps < 0).to_numpy()).any():
                raise InputError(
                    f"{sheet.place(int(starts_again.argmax()))}: {name!r} counts from the start "
                    "again, so the table may hold several subjects. Name their column with "
                    f"--subject. {remedy}"
                )
