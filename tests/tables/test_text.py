"""Delimited text gives the clean file's cells, or an error that names the cause, the line and the flag."""

import csv
import gzip
import io
import random
import subprocess
import sys
import zipfile

import pandas as pd
import pytest

from churngate.config import Reading
from churngate.errors import DataError, SettingsError
from churngate.model.tabular import delimited, limits, records
from churngate.tables import NoHeaderError, read_batches, read_table, write_table
from tests.support.needs import shared

NAMES = ["id", "full name", "spend", "churn"]
ROWS = [
    ["007", "Lee, Ann", "10.5", "yes"],
    ["9223372036854775807", "NA", "20", "no"],
    ["010", "Müller", "", "no"],
    ["011", 'Bo "B" Li', "40", "yes"],
    ["012", "None", "7", "no"],
    ["013", "Cy", "3", "no"],
]


def text(rows, separator=",", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator="\n", **options).writerows(rows)
    return out.getvalue()


def cells(table):
    return [[cell.strip() for cell in row] for row in table.frame.to_numpy().tolist()]


def zipped(members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content, zipfile.ZIP_DEFLATED)
    return out.getvalue()


HEAD, BODY = text([NAMES]), text(ROWS)
CLEAN = HEAD + BODY


@pytest.fixture
def read(tmp_path):
    def read(content, expected=(), **flags):
        path = tmp_path / "table.data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, Reading(**flags), expected)

    return read


@pytest.fixture(params=["preview", "blocks"])
def parser(request, monkeypatch):
    """Run a test with the whole table in the preview, and again with most rows in many small blocks and batches."""
    if request.param == "blocks":
        monkeypatch.setattr(delimited, "PREVIEW_ROWS", 5)
        monkeypatch.setattr(records, "BLOCK_CHARACTERS", 60)
        monkeypatch.setattr(limits, "BATCH_ROWS", 8)


FORMS = {
    "clean": CLEAN,
    **{f"separator {mark!r}": text([NAMES, *ROWS], mark) for mark in ";\t| "},
    "all quoted": text([NAMES, *ROWS], quoting=csv.QUOTE_ALL),
    "declared separator": "sep=:\n" + text([NAMES, *ROWS], ":"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n \n" + CLEAN.replace("\n", "\n\n   \n,,,\n,\n"),
    "titles": "Churn\nExported by Ann, on Monday\n\n" + CLEAN,
    "padded titles": "Churn,,,\nRegion,North,,\n,,,\n" + CLEAN,
    "title with as many words as columns": "Report on lost customers\n" + CLEAN,
    "spaces": "".join(" " + " , ".join(text([[c]]).strip() for c in row) + " \n" for row in [NAMES, *ROWS]),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the header": HEAD.replace("\n", ",,\n") + BODY,
    "trailing separators in the rows": HEAD + BODY.replace("\n", ",\n"),
    "zip": zipped({"data/": "", "data/t.csv": CLEAN, "__MACOSX/data/._t.csv": "x", "README.txt": "Rows"}),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.mark.parametrize("expected", [(), (" CHURN", "absent")])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_cells(read, parser, form, expected):
    table = read(FORMS[form], expected)
    assert list(table.frame) == NAMES
    assert cells(table) == ROWS
    assert set(map(str, table.frame.dtypes)) == {"str"}


FAULTS = {
    "encoding": (CLEAN.encode("cp1252"), "line 4 .* not UTF-8.*\n.*--encoding"),
    "UTF-16": (CLEAN.encode("utf-16"), "--encoding"),
    "UTF-16 with no mark": ("a,b\n1,2\n".encode("utf-16-le"), "--encoding"),
    "total": (CLEAN + "Total,,80.5,\n", "line 8 .* total.*\n.*--skip-footer 1"),
    "total with no label": (CLEAN + ",,80.5,\n", "line 8 .* total.*\n.*--skip-footer 1"),
    "footer": (CLEAN + "\nSource: CRM\nPage 1\n", "line 9 has 1 cell.*\n.*--skip-footer 2"),
    "repeated names": (CLEAN.replace("spend", "ID "), 'line 1 has repeated.*"id", "ID".*\n.*--columns'),
    "repeated header": (CLEAN + "\ufeff" + CLEAN, "line 8 repeats the header"),
    "long row": (CLEAN + "1,Lee, Al,3,no\n" + BODY, "line 8 has 5 cells, but the table has 4"),
    "short row": (CLEAN + "1,Al\n" + BODY, "line 8 has 2 cells"),
    "short first row": (HEAD + "1,Al\n" + BODY, "line 2 has 2 cells"),
    "quote open to the end": (CLEAN + '1,Al,3,"no\n2,Bo,4,no\n', "line 8 has a quote"),
    "quote open on the last line": (CLEAN + '1,Al,3,"no', "line 8 has a quote"),
    "quote closed by another": (CLEAN + '1,"Al,3,no\n2,"Bo",4,no\n', "line 8 has a quote"),
    "cut gzip": (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
    "zip of two tables": (zipped({"a.csv": CLEAN, "b.txt": CLEAN}), 'table.data holds 2 files: "a.csv", "b.txt"'),
    "zip of no table": (zipped({"README.md": "Rows"}), "holds no table"),
    "cut zip": (zipped({"a.csv": CLEAN})[:-30], "cannot be read as .* a zip archive"),
    "encoding in a zip": (zipped({"a.csv": CLEAN.encode("cp1252")}), "line 4 of .*table.data/a.csv is not UTF-8"),
    "empty": ("", "is empty"),
    "blank": ("\n \n", "is empty"),
    "header alone": (HEAD, "has no rows"),
    "two rows of text": ("A,B,C,D\n" + CLEAN, "line 1 .* or line 2.*\n.*--skip-rows 1"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_named(read, parser, fault):
    content, message = FAULTS[fault]
    with pytest.raises(DataError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN + "Total,,80.5,\n\n", {"skip_footer": 1}),
        (CLEAN + "\nSource: CRM\nPage 1\n", {"skip_footer": 2}),
        ('"A,B,C,D\n' + CLEAN, {"skip_rows": 1}),
        ("A,B,C,D\n" + CLEAN, {"expected": ["churn"]}),
        (BODY, {"columns": NAMES}),
        ("|junk\n" + BODY, {"columns": NAMES}),
        ("Title\n" + HEAD.upper() + BODY, {"columns": NAMES}),
        ("a,a,b,c\n" + BODY, {"columns": NAMES, "skip_rows": 1}),
        (text([NAMES, *ROWS], "~"), {"separator": "~"}),
    ],
)
def test_flags_settle_what_the_file_cannot(read, parser, content, flags):
    table = read(content, **flags)
    assert (list(table.frame), cells(table)) == (NAMES, ROWS)


def test_a_total_can_be_data(read):
    assert len(read(CLEAN + "Total,,80.5,\n", skip_footer=0).frame) == 7
    assert len(read("brand,litres\nTotal,1\nShell,2\nTotal,3\n").frame) == 3
    assert len(read("litres,brand\n1,Shell\n2,Total\n").frame) == 2
    assert len(read("plan,calls,age\nplus,1,30\nbasic,1,41\nplus,1,52\nplus,3,\n").frame) == 4


def test_a_missing_header_is_never_taken_from_the_data(read):
    with pytest.raises(NoHeaderError, match=r"4 column names.*--columns"):
        read(BODY, ["churn"])
    with pytest.raises(NoHeaderError):
        read("red,y\nblue,n\nred,n\nblue,y\n", ["y"])
    with pytest.raises(DataError, match="line 1 looks like data"):
        read(BODY + CLEAN, ["churn"])


def test_wrong_columns_are_refused(read):
    with pytest.raises(SettingsError, match="3 names, but the table has 4"):
        read(BODY, columns="a,b,c")
    with pytest.raises(SettingsError, match="line 1 looks like a header"):
        read(CLEAN, columns="a,b,c,d")
    with pytest.raises(SettingsError, match="repeated"):
        read(BODY, columns="a,b,c,A")


@pytest.mark.parametrize(
    ("content", "expected", "names", "first"),
    [
        ("a;b\n1,5;2,5\n3,5;4,5\n", (), ["a", "b"], ["1,5", "2,5"]),
        ("a b\n1,5 2,5\n3,5 4,5\n", (), ["a", "b"], ["1,5", "2,5"]),
        ("a,tags\n1,x|y|z\n2,x|y|w\n", (), ["a", "tags"], ["1", "x|y|z"]),
        ("  a    b\n  1   22\n333    4\n", (), ["a", "b"], ["1", "22"]),
        (",a\n0,5\n1,6\n", (), ["unnamed_1", "a"], ["0", "5"]),
        ("0,1,y\n5,6,no\n7,8,yes\n", ["y"], ["0", "1", "y"], ["5", "6", "no"]),
        (
            ",x,churn\n0,1,stay\n1,2,churn\n2,3,stay\n",
            ["churn"],
            ["unnamed_1", "x", "churn"],
            ["0", "1", "stay"],
        ),
        ("age,y\nforty,no\n7,yes\n8,no\n", ["y"], ["age", "y"], ["forty", "no"]),
        ("a,b,c,d\n1,,,\n1,2,3,4\n5,6,7,8\n", (), ["a", "b", "c", "d"], ["1", "", "", ""]),
        ("full name\nAnn Lee\nBo Li\n", ["full name"], ["full name"], ["Ann Lee"]),
        ("a b c\n1  3\n4 5 6\n7  8 9\n", (), ["a", "b", "c"], ["1", "", "3"]),
        ("a,b\n1,2\n", (), ["a", "b"], ["1", "2"]),
    ],
)
def test_awkward_starts(read, content, expected, names, first):
    table = read(content, expected)
    assert (list(table.frame), cells(table)[0]) == (names, first)


def test_rows_keep_their_line_and_text_across_blocks(tmp_path, parser):
    rng = random.Random(0)
    content, rows, lines = "Title\nn,note,last\n", [], []
    for number in range(400):
        odd = ["a\nb", "\n", 'say "hi"\n\nthen', "x,y", '"', "end, "]
        rows.append([str(number), *(rng.choice(odd) if rng.random() < 0.1 else "plain" for _ in range(2))])
        content += "\n" * (rng.random() < 0.05)
        lines.append(content.count("\n") + 1)
        content += text(rows[-1:])
    path = tmp_path / "notes.csv"
    path.write_text(content, newline="\r\n")
    table = read_table(path, Reading())
    assert table.frame.to_numpy().tolist() == rows
    assert (table.frame.index.name, table.frame.index.tolist()) == ("line", lines)
    assert table.notes[0] == 'skipped 1 line above the header: "Title"'


def test_batches_are_the_same_rows(tmp_path):
    path = tmp_path / "long.csv"
    path.write_text("a,b\n" + "".join(f"{n},x\n" for n in range(400_000)) + "Total,\n")
    batches = [table.frame for table in read_batches(path, Reading(skip_footer=1))]
    assert len(batches) > 1
    assert pd.concat(batches)["a"].astype(int).tolist() == list(range(400_000))


@pytest.mark.parametrize("change", ["cut at a line's end", "cut within a line", "overwritten"])
def test_an_input_that_changes_while_it_is_read_writes_nothing(tmp_path, monkeypatch, change):
    monkeypatch.setattr(records, "BLOCK_CHARACTERS", 10_000)
    monkeypatch.setattr(limits, "BATCH_ROWS", 1_000)
    path, content = tmp_path / "in.csv", "a,b\n" + "1,x\n" * 50_000
    path.write_text(content)
    changed = {"cut at a line's end": content[:100_000], "cut within a line": content[:100_001]}

    def frames():
        batches = read_batches(path, Reading())
        yield next(batches).frame
        path.write_text(changed.get(change, content.replace("1", "2")))
        yield from (table.frame for table in batches)

    with pytest.raises(DataError, match=r"in\.csv changed while it was being read"):
        write_table(frames(), tmp_path / "out.csv")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.exhaustive
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on a process's memory")
def test_a_file_that_is_within_the_limits_and_past_the_memory_is_named(tmp_path):
    with (tmp_path / "huge.csv").open("w") as file:
        file.write("notes,y\n")
        file.writelines(f"{'x' * 10_000}{row},{row % 2}\n" for row in range(50_000))
    script = """if True:
        import psutil, sys
        import churngate.pipeline.steps
        from churngate.cli.main import main
        process = psutil.Process()
        process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 2**28,) * 2)
        sys.exit(main(["init", "huge.csv", "--target", "y"]))"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr.splitlines()[0]) == (1, "error: ran out of memory")


def test_a_missing_file_suggests_its_neighbour(tmp_path):
    (tmp_path / "customers.csv").write_text(CLEAN)
    with pytest.raises(DataError, match=r"does not exist\nhint: did you mean .*customers\.csv"):
        read_table(tmp_path / "custmers.csv", Reading())


def test_the_columns_are_limited_but_not_a_cell(read):
    with pytest.raises(DataError, match="10,001 columns"):
        read(",".join(f"c{n}" for n in range(10_001)) + "\n" + "1," * 10_000 + "1\n")
    assert len(read("a,b\n" + "1,x\n" * 500 + "2," + "x" * 1_000_001 + "\n").frame["b"].iloc[-1]) == 1_000_001


@pytest.mark.parametrize(
    ("name", "target", "shape", "last"),
    [
        ("adult/adult.data", None, (32_561, 15), ">50K"),
        ("adult/adult.test", None, (16_281, 15), ">50K."),
        ("magic/magic04.data", None, (19_020, 11), "h"),
        ("german_credit/german.data", None, (1_000, 21), "1"),
        ("telco/Telco-Customer-Churn.csv", "Churn", (7_043, 21), "No"),
        ("hotel_bookings/hotel_bookings.csv.zip", "is_canceled", (119_390, 32), "0"),
        ("bank_marketing/bank-full.csv", "y", (45_211, 17), "no"),
        ("online_shoppers/online_shoppers_intention.csv", "Revenue", (12_330, 18), "FALSE"),
        (
            "credit_default/default of credit card clients.xlsx",
            "default payment next month",
            (30_000, 25),
            "1",
        ),
    ],
)
def test_public_tables_read_as_they_are(name, target, shape, last):
    path, reading = shared(name), Reading()
    if target is None:
        with pytest.raises(NoHeaderError, match=f"{shape[1]} column names"):
            read_table(path, reading, ["label"])
        target, reading = "label", Reading(columns=[*(f"x{n}" for n in range(shape[1] - 1)), "label"])
    frame = read_table(path, reading, [target]).frame
    assert (frame.shape, str(frame[target].iloc[-1]).strip()) == (shape, last)


def test_doubtful_rows_are_kept_and_noted(read):
    assert "line 2 is read as data, but may be units" in read(HEAD + "-,,EUR,-\n" + BODY, ["churn"]).notes[0]
    assert "line 8 holds what look like whole rows" in read(CLEAN + '1,",3,no\n2,",4,no\n').notes[0]
    assert read(CLEAN).notes == ()


def test_a_cell_that_two_threads_could_share_stays_one_cell(read):
    # Arrow cuts its work at the last line end of each mebibyte, which here is inside the tall cell.
    filler = "1," + "x" * 1021 + "\n"
    tall = '2,"' + "y,z\n" * 20_000 + 'y,z"\n'
    frame = read("a,b\n" + filler * 1000 + tall + filler * 100).frame
    assert (len(frame), len(frame["b"].iloc[1000])) == (1101, 80_003)
