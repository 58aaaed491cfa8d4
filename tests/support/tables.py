"""Small tables, written out as files."""

import neurosim as ns
from neurosim.fitting import study_tables
from neurosim.fitting.logs.reading import open_table


def saved(folder, *lines, name="table.csv", encoding="utf-8"):
    (folder / name).write_bytes("\n".join(lines).encode(encoding))
    return folder / name


def log_of(folder, *lines, **options):
    return ns.read_reviews(saved(folder, *lines), **options)


def study_of(folder, *lines):
    return study_tables.read_study(open_table(saved(folder, *lines), None, study_tables.STUDY_COLUMNS)).table
