"""Go past each stated limit, and through large tables within them, in a process that is capped at 2 GB. Linux only.

Each case is a whole `churngate predict`, but for the forest, which is timed from the start of its fit.
"""

import gzip
import os
import sqlite3
import subprocess
import sys
from contextlib import chdir, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter

from benchmarks.common import parser, show
from churngate.model.tabular import limits
from churngate.tables.excel.write import EXCEL_CELL_LENGTH, EXCEL_ROWS

CAP_BYTES = 2_000_000_000
CHURNGATE = [sys.executable, "-m", "churngate"]
HEADER, MEGABYTE = b"id,plan,age\n", 1_000_000
LONG = "x" * (limits.MAX_LINE_LENGTH + 1)
NOTE_ROWS = 40_000
# A process inherits its parent's peak memory, so a small one stands in between and does the measuring.
METER = f"""
import resource, subprocess, sys, time
resource.setrlimit(getattr(resource, sys.argv[1]), ({CAP_BYTES}, {CAP_BYTES}))
started = time.perf_counter()
code = subprocess.call(sys.argv[2:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(code, time.perf_counter() - started, used.ru_maxrss)
"""
FOREST = """
import sys, time, numpy as np
from churngate.config import Settings
from churngate.errors import ChurngateError
from churngate.training.examples import Examples, FitSpec
from churngate.training.forest_size import check_forest_size
random = np.random.default_rng(0)
rows = Examples(random.random((1_000_000, 20)), random.random(1_000_000).round())
started = time.perf_counter()
try:
    check_forest_size(FitSpec("forest", Settings().forest.model_dump() | {"n_estimators": 3_000}), rows)
except ChurngateError as error:
    print(time.perf_counter() - started)
    sys.exit(f"error: {error}")
"""


def customers(rows):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {"id": range(rows), "plan": random.choice(["a", "b"], rows), "age": random.integers(18, 80, rows)}
    )


def text(*pieces, name="t.csv"):
    Path(name).write_bytes(b"".join(pieces))
    return [name]


def gzipped(start, repeated, megabytes):
    """gzip files may be joined end to end, so one megabyte is packed once."""
    piece = gzip.compress(repeated * (MEGABYTE // len(repeated)))
    return text(gzip.compress(start), piece * megabytes, name="t.csv.gz")


def add_repeated(archive, name, start, repeated, megabytes, end=b""):
    with archive.open(name, "w", force_zip64=True) as member:
        for piece in (start, *[repeated * (MEGABYTE // len(repeated))] * megabytes, end):
            member.write(piece)


def zipped():
    with ZipFile("t.zip", "w", ZIP_DEFLATED, compresslevel=4) as archive:
        add_repeated(archive, "t.csv", HEADER, b"1,a,30\n", 1_010)
    return ["t.zip"]


def parquet(frame, notes=None, **options):
    table = pa.table(frame)
    if notes:
        table = table.append_column("notes", pa.DictionaryArray.from_arrays(np.zeros(len(frame), np.int32), [notes]))
    pq.write_table(table, "t.parquet", store_schema=False, compression="zstd", **options)
    return ["t.parquet"]


def query(rows, notes):
    with closing(sqlite3.connect("t.db")) as connection:
        customers(rows).to_sql("t", connection, index=False)
    return ["sqlite:///t.db", "--query", f"SELECT *, hex(zeroblob({notes // 2})) AS notes FROM t"]


def with_notes(name, line):
    with Path(name).open("w") as file:
        file.write("id,plan,age,notes\n" if name.endswith("csv") else "")
        file.writelines(line % (*row, "x" * 10_000) for row in customers(NOTE_ROWS).itertuples(index=False))
    return [name]


def workbook(cells=()):
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet, frame = book.add_worksheet(), customers(30)
        for number, row in enumerate([list(frame), *frame.to_numpy().tolist()]):
            sheet.write_row(number, 0, row)
        for cell in cells:
            sheet.write(*cell)
    return ["t.xlsx"]


def repeated_sheet(cell, megabytes):
    """A sheet of one cell again and again. The sixth shared text is a long one."""
    workbook([(0, 3, "x" * 32_000)])
    Path("t.xlsx").rename("small.xlsx")
    with ZipFile("small.xlsx") as small, ZipFile("t.xlsx", "w", ZIP_DEFLATED, compresslevel=1) as large:
        for name in small.namelist():
            if name.endswith("sheet1.xml"):
                add_repeated(large, name, b"<worksheet><sheetData>", cell, megabytes, b"</sheetData></worksheet>")
            else:
                large.writestr(name, small.read(name))
    return ["t.xlsx"]


def too_many_cells():
    """Every row and column has a cell, so that none is a stray."""
    columns = 1_000
    return workbook((row, row % columns, 1) for row in range(limits.MAX_SHEET_CELLS // columns + 1))


# What to make, and the words of its refusal; None where it must be scored.
CASES = {
    "a small table": (lambda: parquet(customers(30)), None),
    "too many columns": (lambda: text(b"a," * limits.MAX_COLUMNS, b"a\n"), "columns; the limit"),
    "an endless line": (partial(gzipped, HEADER + b"1,a,", b"x", 900), "longer than the limit"),
    "an endless quote": (partial(gzipped, HEADER + b'1,a,"', b"x" * 999 + b"\n", 900), "quote that is not closed"),
    "an endless JSON line": (lambda: text(b'{"a": "', LONG.encode(), name="t.jsonl"), "longer than the limit"),
    "endless blank lines": (partial(gzipped, HEADER + b"1,a,30\n", b"\n", 900), "in a row are blank"),
    "a long Parquet cell": (lambda: parquet(customers(1_000), LONG), "bytes; the limit"),
    "a long SQL cell": (partial(query, 1_000, len(LONG) + 1), "bytes; the limit"),
    "gzip of 100 GB": (partial(gzipped, HEADER, b"1,a,30\n", 100_000), "its size; the limit"),
    "zip of 1 GB": (zipped, "its size; the limit"),
    "a workbook of 2 GB": (partial(repeated_sheet, b"<row><c><v>1</v></c></row>", 2_010), "the limit is 2 GB"),
    "a workbook with 8 GB of text": (partial(repeated_sheet, b'<row><c t="s"><v>5</v></c></row>', 8), "text unpacks"),
    "a sheet of too many cells": (too_many_cells, "cells, empty ones included"),
    "a stray word in a sheet": (partial(workbook, [("AS1048576", "x")]), "cell AS1048576"),
    "a stray space in a sheet": (partial(workbook, [("AS1048576", " ")]), None),
    "too many rows for Excel": (lambda: [*parquet(customers(EXCEL_ROWS + 1)), "--output", "o.xlsx"], "a sheet holds"),
    "too long a text for Excel": (
        lambda: [*parquet(customers(1).assign(id="x" * (EXCEL_CELL_LENGTH + 1))), "--output", "o.xlsx"],
        "over Excel's",
    ),
    "1.3 GB of notes, Parquet": (lambda: parquet(customers(132_000), "x" * 10_000), None),
    "2 GB of notes of 1 MB, Parquet": (lambda: parquet(customers(2_000), "x" * MEGABYTE), None),
    "0.4 GB of notes, Parquet with no dictionary": (
        lambda: parquet(customers(NOTE_ROWS), "x" * 10_000, use_dictionary=False),
        None,
    ),
    "0.4 GB of notes, CSV": (partial(with_notes, "t.csv", "%s,%s,%s,%s\n"), None),
    "0.4 GB of notes, JSON Lines": (
        partial(with_notes, "t.jsonl", '{"id": %s, "plan": "%s", "age": %s, "notes": "%s"}\n'),
        None,
    ),
    "0.4 GB of notes, SQL": (partial(query, NOTE_ROWS, 10_000), None),
}


def measure(name, command, words):
    # Each thread that scores reserves addresses that it never uses, so only a refusal has those capped too.
    cap = "RLIMIT_AS" if words else "RLIMIT_DATA"
    done = subprocess.run(
        [sys.executable, "-S", "-c", METER, cap, *command], capture_output=True, text=True, check=True
    )
    *own_seconds, code, seconds, kilobytes = map(float, done.stdout.split())
    seconds = own_seconds[0] if own_seconds else seconds
    is_right = code == 0 if words is None else code > 0 and words in done.stderr
    print(f"{name}: {done.stderr.strip()[-300:]}", file=sys.stderr)
    result = "refused" if code else "scored"
    return {
        "case": name,
        "result": result,
        "seconds": seconds,
        "peak GB": kilobytes * 1024 / 1e9,
        "right": is_right,
    }


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--only", default="", help="run the cases whose names have this text")
    arguments.add_argument("--home", help="keep the trained model here between runs")
    options = arguments.parse_args()
    rows = []
    with TemporaryDirectory() as scratch:
        home = Path(options.home or f"{scratch}/home").resolve()
        os.environ["CHURNGATE_HOME"] = str(home)
        if not home.exists():
            frame = customers(3_000)
            frame["left"] = np.random.default_rng(1).random(len(frame)) < 0.2 + 0.4 * (frame["plan"] == "a")
            frame.to_csv(table := f"{scratch}/train.csv", index=False)
            flags = ["--target", "left", "--id", "id", "--name", "limits"]
            # Version 1 is scored by its number, so the gate's verdict on it does not matter.
            subprocess.run([*CHURNGATE, "run", table, *flags], cwd=scratch, check=False, capture_output=True)
        for name, (make, words) in CASES.items():
            if options.only in name:
                with TemporaryDirectory() as folder, chdir(folder):
                    command = [
                        *CHURNGATE,
                        "predict",
                        "--name",
                        "limits",
                        "--version",
                        "1",
                        "--output",
                        "o.csv",
                        *make(),
                    ]
                    rows.append(measure(name, command, words))
    if options.only in (name := "a forest of 3,000 trees on 1M rows"):
        rows.append(measure(name, [sys.executable, "-c", FOREST], "fill an ONNX file"))
    show({"limits": pd.DataFrame(rows)}, options.json)
    sys.exit(not all(row["right"] for row in rows))


if __name__ == "__main__":
    main()
