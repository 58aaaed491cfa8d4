"""The columns that a reader declares, and how a table's headers are matched to them."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, get_args

from neurosim.errors import refusal
from neurosim.io.durations import known_unit

HOW_TO_NAME = "(--column {0}={1}; in Python columns={{'{0}': '{1}'}}; in a scenario columns.{0} = '{1}')"


@dataclass(frozen=True)
class Layout:
    """What users may say of their table. `columns` maps a role to its header, or to "" if no column has that role."""

    columns: Mapping[str, str | None] | None = None
    date_format: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        for key in ("date_format", "encoding"):
            if not isinstance(getattr(self, key), str | None):
                raise refusal(key, getattr(self, key), "should be text. Put it in quotes.")
        if not isinstance(self.columns, Mapping | None):
            raise refusal("columns", self.columns, 'should map roles to headers, as in {"item": "word"}.')


@lru_cache(1024)
def key_of(header: object) -> str:
    """A header without its letter case, spaces, signs, and anything in brackets."""
    return re.sub(r"[(\[].*|[\W_]", "", unicodedata.normalize("NFKC", str(header)).lower(), flags=re.DOTALL)


def note_of(header: str) -> str:
    """What a header has in brackets."""
    found = re.search(r"[(\[]_?(?:in_)?(.*?)_?[)\]]", unicodedata.normalize("NFKC", header))
    return found[1] if found else ""


@lru_cache(1024)
def split_unit(header: str) -> tuple[str, str | None]:
    """The key of a header before its unit of time, and that unit: `time (h)`, `time_ms`, `time in hours`, `week no`."""
    *stem, last = re.split(r"(?:_in)?[\W_]+", re.sub(r"_?(#|no\.?|nr\.?|number)$", "", header))
    for key, word in ((key_of(header), note_of(header).split("_")[0]), (key_of("".join(stem)), last)):
        if unit := known_unit(word.rstrip(".")):
            return key, unit
    return key_of(header), None


@dataclass(frozen=True)
class Column:
    """A column by its role, with the other headers that it goes by, the likeliest first."""

    role: str
    others: str = ""
    optional: bool = False
    unit: str | None = None
    """For times: the unit if the header names none. "" leaves that to the reader."""
    identifies: bool = False
    """Whether it holds names. Its header may then end in `id`, `number` or the like."""
    only_with_unit: str = ""
    """Headers that count only if they name a unit."""
    holds: str = ""
    """A pattern. If no cell has it, the header means something else."""

    def rank(self, header: str) -> int | None:
        """The place of a header among the column's names, or None."""
        names = [key_of(name) for name in (self.role, *self.others.split())]
        if self.identifies:
            names = [name + ending for name in names for ending in ("", "id", "no", "nr", "number", "code", "name")]
        key, (stem, unit) = key_of(header), split_unit(header)
        if key not in names and self.unit is not None and unit:
            key, names = stem, names + [key_of(name) for name in self.only_with_unit.split()]
        return names.index(key) if key in names else None

    def among(self, headers: Iterable[str]) -> list[str]:
        """The headers that may be this column, the likeliest first."""
        ranks = {header: rank for header in headers if (rank := self.rank(header)) is not None}
        return sorted(ranks, key=ranks.__getitem__)


ITEM = Column("item", "card word question term front stimulus fact", optional=True, identifies=True)
ITEM_OR_TOPIC = replace(ITEM, others=f"{ITEM.others} unit topic lesson chapter module")
"""In a log, or a table of lessons."""
LEARNER = Column(
    "learner", "user student participant pupil person uid pid subj subject", optional=True, identifies=True, holds="."
)
Practice = Literal["study", "recall", "review"]
"""An item is shown, or tested without feedback, or tested and then shown."""
PRACTICES: tuple[Practice, ...] = get_args(Practice)
"""Tables and kernels number the kinds of practice in this order."""
PRACTICE = Column("practice", optional=True, holds="study|recall|review|test|quiz")
REMARKS = Column("note", "notes comment comments remark remarks session trial attempt week weekday date day answer "
                 "response duration rt")  # fmt: skip
"""Headers that name neither an item nor a learner."""


def tidy_header(name: object) -> str:
    text = unicodedata.normalize("NFC", str(name)).lstrip("#").strip().lower()  # numpy.savetxt adds the #
    return re.sub(r"[\s-]+(?=\D)", "_", text)
