"""One table, saved in many ways, is one run."""

import gzip
import json
import re
import zipfile
from collections import Counter

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from rundelta.base.errors import InputError
from rundelta.readers.files import workbooks
from tests.readers.tables import read, write

TABLE = pl.DataFrame(
    {
        "task": ["café", "café", "007", "007"],
        "noise_level": [0.5, 0.5, 1e-10, 2.0],
        "seed": [1, 2, 1, 2],
        "wall_s": [1.5, 2.0, None, 4.25],
        "outcome": ["pass", "fail", None, "pass"],
    }
)
COLUMNS = {"axes": ["task", "noise_level"], "pair_by": "seed", "time": "wall_s", "success": "pass"}
CSV = TABLE.write_csv()
HEADER, *LINES = CSV.splitlines()


def assert_same(source, **more):
    assert_frame_equal(read(source, **COLUMNS, **more), read(TABLE, **COLUMNS))


def test_the_table_itself():
    assert set(read(TABLE, **COLUMNS).select("config", "seed", "outcome", "t").rows()) == {
        ('{"noise_level":0.5,"task":"caf\\u00e9"}', 1, "pass", 1.5),
        ('{"noise_level":0.5,"task":"caf\\u00e9"}', 2, "fail", 2.0),
        ('{"noise_level":1e-10,"task":"007"}', 1, None, None),
        ('{"noise_level":2.0,"task":"007"}', 2, "pass", 4.25),
    }


FRAMES = {
    "lazy": TABLE.lazy,
    "arrow": TABLE.to_arrow,
    "pandas": TABLE.to_pandas,
    "pandas index": lambda: TABLE.to_pandas().set_index(["task", "seed"]),
    "pandas categories": lambda: TABLE.to_pandas().astype({"task": "category", "outcome": "category"}),
    "duckdb": lambda: duckdb.from_arrow(TABLE.to_arrow()),
    "records": TABLE.to_dicts,
    "narrow types": lambda: TABLE.cast({"noise_level": pl.Float32, "seed": pl.UInt8, "wall_s": pl.Float32}),
    "enum": lambda: TABLE.cast({"outcome": pl.Enum(["unused", "fail", "pass"]), "seed": pl.Float64}),
    "text": lambda: TABLE.cast(pl.String),
    "durations": lambda: TABLE.with_columns(wall_s=pl.duration(milliseconds=pl.col("wall_s") * 1000)),
    "empty row": lambda: pl.concat([TABLE, TABLE.clear(1)]),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_frames(kind):
    assert_same(FRAMES[kind]())


def test_a_pandas_column_of_mixed_types():
    frame = pd.DataFrame({"x": [1, "a", None], "outcome": [True, "false", 1]})
    found = read(frame, axes="x")
    assert set(found["config"]) == {'{"x":1.0}', '{"x":"a"}', '{"x":null}'}
    assert found["outcome"].n_unique() == 2


def test_types_that_polars_cannot_spell(tmp_path):
    key = "0f8fad5b-d9cb-469f-a165-70867728950e"
    duckdb.sql(f"SELECT '{key}'::UUID AS x, 'ok'::BLOB AS outcome").write_parquet(str(tmp_path / "a.parquet"))
    assert read(tmp_path / "a.parquet", axes="x").select("config", "outcome").row(0) == (
        f'{{"x":"{key}"}}',
        "ok",
    )
    frame = pd.DataFrame({"x": pd.cut([1], [0, 2]), "y": pd.period_range("2026-01", periods=1, freq="M")})
    assert read(frame.assign(outcome="ok"), axes=["x", "y"])["config"][0] == '{"x":"(0, 2]","y":"2026-01"}'


TEXTS = {
    "plain.csv": CSV,
    "capitals.CSV": CSV,
    "odd [1] *'name.csv": CSV,
    "bom.csv": "\ufeff" + CSV,
    "windows.csv": CSV.replace("\n", "\r\n"),
    "mixed ends.csv": CSV.replace("\n", "\r", 2),
    "decomposed.csv": CSV.replace("é", "e\u0301"),
    "tabs.tsv": CSV.replace(",", "\t"),
    "european.csv": CSV.replace(",", ";").replace(".", ","),
    "spaced.csv": TABLE.write_csv(quote_style="always").replace(",", ", "),
    "titled.csv": f'Results, week 3\n\n"two\nlines"\n{CSV}',
    "sep.csv": "sep=;\n" + CSV.replace(",", ";"),
    "fenced.csv": f"```csv\n{CSV}```\n",
    "gaps.csv": "\n".join([HEADER, LINES[0], "", "  ", ",,,,", *LINES[1:], ",,,,"]),
    "joined.csv": "\n".join([HEADER, *LINES[:2], HEADER, *LINES[2:]]),
    "words.csv": CSV.replace(HEADER, "Task ,Noise level,SEED,Wall s,Outcome"),
    "r.csv": CSV.replace(",,\n", ",NA,NA\n"),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "packed.CSV.GZ": gzip.compress(CSV.encode()),
    "packed.JSONL.GZ": gzip.compress(TABLE.write_ndjson().encode()),
    "lines.jsonl": TABLE.write_ndjson(),
    "lines.json": TABLE.write_ndjson(),
    "array.json": TABLE.write_json(),
    "bom.json": "\ufeff" + TABLE.write_json(),
    "bom.jsonl": "\ufeff" + TABLE.write_ndjson(),
    "wrapped.json": json.dumps({"version": 2, "notes": [{"by": "x"}], "rows": TABLE.to_dicts()}, indent=2),
    "lists.json": json.dumps(TABLE.to_dict(as_series=False)),
    **{
        f"{how}.json": TABLE.to_pandas().to_json(orient=how) for how in ("columns", "index", "split", "table")
    },
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_files(tmp_path, name):
    assert_same(write(tmp_path / name, TEXTS[name]))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for(tmp_path, encoding):
    path = write(tmp_path / "a.csv", CSV.encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        read(path, **COLUMNS)
    assert_same(path, encoding=encoding)


def test_files_of_several_formats_make_one_run(tmp_path):
    write(tmp_path / "a.csv", TABLE.head(1).write_csv())
    write(tmp_path / "deeper" / "b.jsonl", TABLE[1:2].write_ndjson())
    write(tmp_path / ".hidden.csv", CSV)
    TABLE[2:].write_parquet(tmp_path / "c.parquet")
    assert_frame_equal(read(tmp_path, **COLUMNS, horizon=5), read(TABLE, **COLUMNS, horizon=5))
    with pytest.raises(InputError, match="given twice"):
        read([tmp_path, tmp_path / "a.csv"])


def workbook(path, **tables):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("About").write(0, 0, "Notes on the outcome")
        for name, table in tables.items():
            sheet = book.add_worksheet(name)
            sheet.write(0, 0, "A title")
            for number, row in enumerate([table.columns, *table.rows()]):
                sheet.write_row(number + 2, 1, row)
    return path


def test_workbooks(tmp_path):
    assert_same(workbook(tmp_path / "one.xlsx", Data=TABLE))
    two = workbook(tmp_path / "two.xlsx", Old=TABLE.head(1), New=TABLE)
    assert_same(two, sheet="New")
    with pytest.raises(InputError, match="'Old', 'New': name one with --sheet"):
        read(two, **COLUMNS)
    with pytest.raises(InputError, match="no sheet 'Newer'"):
        read(two, sheet="Newer")


def test_the_header_row_and_the_delimiter_can_be_given(tmp_path):
    path = write(tmp_path / "a.csv", f"{HEADER}\n\n{CSV}".replace(",", ":").replace("\n\n", "\nold\n"))
    assert_same(path, header_row=3, delimiter=":")
    assert_same(write(tmp_path / "b.csv", CSV.replace(",", "\t")), delimiter="tab")
    book = workbook(tmp_path / "a.xlsx", Data=TABLE)
    assert_same(book, header_row=3)
    for source in path, book:
        with pytest.raises(InputError, match="check --header-row"):
            read(source, header_row=50)
    with pytest.raises(InputError, match="give one character"):
        read(path, delimiter="::")


def test_merged_cells_hold_for_each_of_their_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet, plain = book.add_worksheet(), book.add_format()
        sheet.merge_range("B2:D2", "A title", plain)
        sheet.write_row("B3", ["task", "outcome"])
        sheet.merge_range("B4:B6", "sort", plain)
        sheet.write_column("C4", ["pass", "fail", "pass", "fail"])  # the last has no task
        sheet.merge_range("B8:B9", "tall", plain)  # one episode, two rows high
        sheet.merge_range("C8:C9", "pass", plain)
        sheet.write_row("B10", ["last", "fail"])
    found = read(tmp_path / "a.xlsx", axes="task").select("config", "outcome").rows()
    assert Counter((json.loads(config)["task"], outcome) for config, outcome in found) == {
        ("sort", "pass"): 2,
        ("sort", "fail"): 1,
        (None, "fail"): 1,
        ("tall", "pass"): 1,
        ("last", "fail"): 1,
    }


def test_a_stray_cell_far_from_the_table(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        data, stray = book.add_worksheet("Data"), book.add_worksheet("Stray")
        for sheet in data, stray:
            sheet.write_column("A1", ["outcome", "pass"])
        data.write_blank("XFD1048576", None, book.add_format({"bold": True}))
        stray.write("XFD1048576", "x")
    with pytest.raises(
        InputError, match="'Stray' has 3 values spread over 1,048,576 rows and 16,384 columns"
    ):
        read(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx", sheet="Data")["outcome"].to_list() == ["pass"]


def test_a_header_of_thousands_of_long_names(tmp_path):
    names = [f"{'long_' * 30}{number}" for number in range(1_000)]
    path = write(tmp_path / "a.csv", ",".join(names) + ",outcome\n" + "1," * 1_000 + "pass\n")
    assert read(path)["outcome"].to_list() == ["pass"]


@pytest.mark.parametrize("packing", ["", ".gz", ".zst"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("end", ["", "\n", '""\n'])
def test_a_quote_must_be_closed_however_the_file_is_saved(tmp_path, packing, encoding, end):
    def outcomes(text):
        with pa.output_stream(path := tmp_path / f"a.csv{packing}") as file:
            file.write(f"outcome,note\n{text}".encode(encoding))
        return read(path, encoding=encoding)["outcome"].to_list()

    assert outcomes('pass,"two\n""lines"""\n\n') == ["pass"]
    with pytest.raises(InputError, match=r"row 1: the quote before 'oops"):
        outcomes(f'pass,"oops, sorry\nfail,x\nfail,{end}')


def test_a_workbook_that_unpacks_too_far(tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "MOST_WORKBOOK_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", " " * 10_001)
    with pytest.raises(InputError, match="unpacks to over"):
        read(tmp_path / "a.xlsx")


def test_json_keeps_large_ids_and_late_keys(tmp_path):
    lines = ['{"x": 9007199254740993}'] * 30_000 + ['{"x": 123456789012345678901234, "outcome": "pass"}']
    found = read(write(tmp_path / "a.jsonl", "\n".join(lines)), axes="x")
    assert set(found.select("config", "outcome").rows()) == {
        ('{"x":"9007199254740993"}', None),
        ('{"x":"123456789012345678901234"}', "pass"),
    }


def test_wide_records_keep_every_value(tmp_path):
    cells = ["007", 2**70, 1.5, True, None, {"a": [1]}, ""]
    records = [{f"k{n}": cells[(n + row) % 7] for n in range(row, 300)} for row in range(3)]
    records = [dict(reversed(records[0].items())), {}, *records[1:]]
    path = write(tmp_path / "a.jsonl", "\n".join(json.dumps(one | {"outcome": "ok"}) for one in records))
    wide = read(path, axes=[f"k{n}" for n in range(300)], outcome="outcome")["config"]
    narrow = read(path, axes=[f"k{n}" for n in range(9)], outcome="outcome")["config"]
    first = [
        {key: value for key, value in json.loads(one).items() if len(key) == 2 and key < "k9"} for one in wide
    ]
    assert sorted(map(json.dumps, first)) == sorted(json.dumps(json.loads(one)) for one in narrow)


def test_nested_keys(tmp_path):
    frame = pl.DataFrame([{"config": {"task": "a", "k": 2}, "result": {"ok": True}}] * 2)
    for source in (frame, write(tmp_path / "a.jsonl", frame.write_ndjson())):
        found = read(source, axes=["config.task", "config.k"], outcome="result.ok")
        assert (
            found.select("config", "outcome").rows() == [('{"config.k":2.0,"config.task":"a"}', "true")] * 2
        )
        with pytest.raises(InputError, match=r"has a value for 'config\.tsak'"):
            read(source, axes="config.tsak", outcome="result.ok")


def test_a_label_may_be_the_name_of_its_column(tmp_path):
    for text in ("success\nsuccess\nfailure\n", "success,n\nsuccess,1\nfailure,2\n"):
        assert len(read(write(tmp_path / "a.csv", text), outcome="success")) == 2


REFUSED = {
    "empty.csv": ("", "is empty"),
    "blank.csv": ("\n\n", "is empty"),
    "header.csv": (HEADER, "has no episodes"),
    "cut.csv": (CSV + "late,0.5", "row 5: the header has 5 cells and 'late,0.5' has 2"),
    "units.csv": ("\n".join([HEADER, ",-,,s,", *LINES]), "row 1: 's' stands above numbers"),
    "remark.csv": (
        CSV + "\n# a remark\n",
        "row 6: the header has 5 cells and '# a remark' has 1: give --comment",
    ),
    "colons.csv": (CSV.replace(",", ":"), "give --delimiter"),
    "reordered.csv": (CSV + TABLE[:, ::-1].write_csv(), "row 5: the header is repeated in another order"),
    "cut.csv.gz": (gzip.compress((CSV * 99).encode())[:-12], "cannot be read"),
    "cut.jsonl.gz": (gzip.compress((TABLE.write_ndjson() * 99).encode())[:-12], "cannot be read"),
    "long.csv": (CSV + "a,b,0.5,9,1,pass\n", "has 6"),
    "open quote.csv": ("\n".join([f"{HEADER},note", f'{LINES[0]},"oops', f"{LINES[1]},\n"]), "never closed"),
    "totals.csv": (CSV + "Total,3,6,7.75,\n", "row 5: 'Total' looks like a row of totals"),
    "thousands.csv": (CSV.replace("4.25", '"1,234"'), "row 4: 'wall_s' is '1,234'"),
    "unsure.csv": (f"{HEADER}\na,1,1,1_234,pass".replace(",", ";").replace("_2", ",2"), "'1,234'"),
    "twice.csv": (f"{HEADER},outcome\n{LINES[0]},fail", "2 columns called 'outcome'"),
    "other.csv": (CSV.replace("outcome", "status"), "--outcome, from 'task', "),
    "cut.jsonl": (TABLE.write_ndjson()[:-9], "cannot be read"),
    "keys.jsonl": (
        TABLE.write_ndjson().replace("outcome", "Outcome", 1),
        "'Outcome', 'outcome' in different",
    ),
    "giant.csv": (CSV + "a,1,1,1,ok\n" * 2_000 + "a" * 5_000_000 + ",1,1,1,ok\n", "a row of over 2 MiB"),
    "numbers.json": ("[1, 2]", "not objects"),
    "deep.json": ('{"a":' + "[" * 100_000 + "]" * 100_000 + "}", "cannot be read"),
    "cut.parquet": ("PAR1", "cannot be read"),
    "text.xlsx": (CSV, "cannot be read"),
    "table.doc": (CSV, "use one of .csv"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals_name_the_file_and_the_cause(tmp_path, name):
    text, cause = REFUSED[name]
    with pytest.raises(InputError, match=re.escape(cause)) as refusal:
        read(write(tmp_path / name, text), **COLUMNS)
    assert name in str(refusal.value) and "\n" not in str(refusal.value)


def test_thousands_beside_decimal_commas(tmp_path):
    def times(*cells):
        text = "outcome;s\n" + "".join(f"ok;{cell}\n" for cell in cells)
        return read(write(tmp_path / "a.csv", text), time="s")["t"].to_list()

    assert times("1,5", "1.234,5", "1 234", "1\u202f234\xa0567,25") == [1.5, 1234.5, 1234, 1234567.25]
    with pytest.raises(InputError, match="not a plain number"):
        times("1,5", "1.234")
