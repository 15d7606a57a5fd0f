"""Rows in, with --set NAME:=@FILE, and results out, with --output."""

import base64
import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distill_pipeline.cli.inputs.arguments import read_payload
from distill_pipeline.cli.outputs.result_file import save
from pipeline_core.protocol import rawjson

HASH, LONG = "0x" + "00" * 31 + "1f", "123456789012345678901"
TABLE = f'hash,zip,wei,usd,note\n{HASH},007,{LONG},1.10,"é,;\n""b"""\n12e45,10001,5,,\n'
ROWS = (
    f'[{{"hash":"{HASH}","zip":"007","wei":"{LONG}","usd":1.10,"note":"é,;\\n\\"b\\""}},'
    '{"hash":"12e45","zip":"10001","wei":"5","usd":null,"note":""}]'
)


def with_marks(separator):
    return TABLE.replace(",", separator).replace(f"é{separator}", "é,")


@pytest.fixture
def read(tmp_path):
    def data(content, name="rows.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_payload(None, [f"data:=@{tmp_path / name}"]).fields["data"].decode()

    return data


@pytest.fixture
def saved(tmp_path):
    def files(result, name):
        told = save(rawjson.dump(result), tmp_path / name)
        written = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
        assert any(name in told for name in written)
        return written

    return files


def cells_of(content):
    return list(csv.reader(content.decode("utf-8-sig").splitlines(keepends=True)))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", TABLE),
        ("EXCEL.CSV", TABLE.replace("\n", "\r\n").encode("utf-8-sig")),
        ("mac.csv", TABLE.replace("\n", "\r")),
        ("unicode.txt", with_marks("\t").replace("\n", "\r\n")),
        ("renamed.tsv", TABLE),
        ("renamed.tsv", with_marks(";")),
        ("bars.csv", with_marks("|")),
        ("spaced.csv", TABLE.replace(",", " ,\xa0 ").replace("é ,\xa0 ", "é,")),
        ("spaced.csv", TABLE.replace("hash,zip", '"hash", "zip" ').replace('"""', '""" ')),
        ("titled.csv", "Payments,,,,\n" + TABLE),
        ("titled.csv", "Payments, June;;;;\n;;;;\n" + with_marks(";")),
        ("titled.tsv", "Payments\n" + with_marks("\t")),
        ("exported.csv", "Account: 12\nExported,2026-06-02\n\n" + TABLE),
        ("grouped.csv", "Who,,How much,,\n" + TABLE),
        ("ruled.csv", TABLE.replace("note\n", "note\n----,---,---,---,----\n")),
        ("piped-title", "Payments\n\n" + with_marks(";")),
        ("rows.yaml", ROWS.replace('":', '": ').replace('"usd"', "usd")),
        ("tabs.TSV", with_marks("\t")),
        ("german.csv", with_marks(";").replace("1.10", "1,10")),
        ("declared.csv", "\ufeffsep=|\r\n" + with_marks("|")),
        ("blank-lines.csv", "\n" + TABLE + ",,,,\n \n\n"),
        ("blank-columns.csv", TABLE.replace("note", " note ,,")),
        ("wrapped.csv", TABLE.replace(",007", ',="007"')),
        ("piped", TABLE),
        ("lines.JSONL", ROWS[1:-1].replace("},{", "}\r\n\r\n{").encode("utf-8-sig")),
        ("piped-lines", ROWS[1:-1].replace("},{", "}\n{")),
        ("rows.json", ROWS),
        ("really-json.csv", ROWS),
    ],
    ids=lambda value: value[:20] if "\n" not in str(value) else "",
)
def test_rows_are_the_same_however_they_were_saved(read, name, content):
    assert read(content, name) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "rows"),
    [
        ("a.csv", "a,b\n", "[]"),
        ("a.csv", "ok\nTRUE\nfalse", '[{"ok":true},{"ok":false}]'),
        ("a.csv", "n\n1e-05\n0.30000000000000004", '[{"n":1e-05},{"n":0.30000000000000004}]'),
        ("a.csv", "n\n1.000000000000000001", '[{"n":"1.000000000000000001"}]'),
        ("a.csv", "n,m\n999999999999999,9007199254740993", None),
        ("a.csv", "a, or b;c\nx;y", '[{"a, or b":"x","c":"y"}]'),
        ("a.tsv", 'a\tb\n"Hi" she said\t5" disk', '[{"a":"\\"Hi\\" she said","b":"5\\" disk"}]'),
        ("a.jsonl", f'{{"n":{LONG},"s":"\u2028"}}\n', f'[{{"n":{LONG},"s":"\u2028"}}]'),
        ("a.txt", '{"a": 1}', '{"a":1}'),
    ],
)
def test_only_what_loses_nothing_becomes_a_number(read, name, content, rows):
    assert read(content, name) == (rows or '[{"n":999999999999999,"m":"9007199254740993"}]')


@pytest.mark.parametrize(
    "cells",
    [
        ["02134", "10001"],
        ["+14155552671", "5"],
        ["1,500", "12"],
        ["1e5", "2"],
        ["0x10", "2"],
        ["1.1", "1.10"],
        ["1.2.3", "1.2"],
        ["1234567890123456", "2"],
        ["(3)", "2"],
        ["\uff11\uff12", "2"],
    ],
)
def test_a_column_that_only_looks_like_numbers_is_unchanged(read, cells):
    rows = json.loads(read("a\n" + "".join(f'"{cell}"\n' for cell in cells)))
    assert [row["a"] for row in rows] == cells


@pytest.mark.parametrize("name", ["ZIP", "Postal code", "phone_number", "app version", "SKU"])
def test_a_column_that_is_named_as_a_code_is_text(read, name):
    assert json.loads(read(f"{name},phones\n10001,2")) == [{name: "10001", "phones": 2}]


@pytest.mark.parametrize(
    ("name", "content", "rows"),
    [
        ("a.csv", '"sym", "note"\n"ETH", " a, b "', [{"sym": "ETH", "note": " a, b "}]),
        ("a.csv", "Title\n\nsym,note\nETH,x", [{"sym": "ETH", "note": "x"}]),
        ("a.csv", "| a | b |\n|---|--:|\n| x | 1 |", [{"a": "x", "b": 1}]),
        ("a.csv", "a\nx;y\nz", [{"a": "x;y"}, {"a": "z"}]),
        ("a.tsv", "a\nx, y\nz, w", [{"a": "x, y"}, {"a": "z, w"}]),
        ("a.csv", "a,b\nTotal,1\nx,2", [{"a": "Total", "b": 1}, {"a": "x", "b": 2}]),
        ("a.csv", "a,b\nx,\n\ny,2", [{"a": "x", "b": None}, {"a": "y", "b": 2}]),
        ("a.tsv", "a\tb\n1.234\t0.5", [{"a": 1.234, "b": 0.5}]),
    ],
)
def test_no_row_is_lost_or_split_by_looking_for_the_header(read, name, content, rows):
    assert json.loads(read(content, name)) == rows


def test_a_cell_may_be_as_long_as_a_request(read):
    assert len(read("log\n" + "x" * 200_000)) > 200_000


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "a,b, a\n1,2,3", '2 columns named "a"'),
        ("a.csv", "a,,c\n1,2,3", "no name for column 2"),
        ("a.csv", 'a,b\n"x\ny",2\n1,2,3', "line 4 has 3 cells, and the header has 2"),
        ("a.csv", "sep=;\na;b\n1", "line 3 has 1 cell,"),
        ("a.csv", 'a,b\n1,"x\n2,3', "line 2 has a quote that is not closed"),
        ("a.csv", "a,id\n1,2\n1,1.23E+17", 'line 3, column "id", has "1.23E+17", which is how'),
        ("a.csv", "a;id\n1;1,23457E+11", "shortens a long number"),
        ("a.csv", "a;n\nx;1.234\ny;5", "may mark thousands or decimals"),
        ("a.csv", "a,b;c\n1,2;3", "sep=, or sep=;"),
        ("a.csv", f"{HASH},5\n{HASH},6", "starts with data"),
        ("a.csv", "\n\n", "is empty"),
        ("a.csv", "name\ncafé\n".encode("cp1252"), "not UTF-8 text, at line 2. Save it"),
        ("a.txt", "a\tb\n1\t2".encode("utf-16"), "Save it as UTF-8"),
        ("a.txt", "a\tb\n1\t2".encode("utf-16-le"), "Save it as UTF-8"),
        ("a.xlsx", b"PK\3\4\x14\0", '"CSV UTF-8"'),
        ("renamed.csv", b"\xd0\xcf\x11\xe0\xa1", '"CSV UTF-8"'),
        ("a.csv", "June,\nsym,note\nETH,x", 'line 1 has only "June", and line 2 has 2 cells. If'),
        ("a.csv", "June\nsym;note\nETH;x", "If line 1 is a title, delete it"),
        ("a.csv", "note\nhello, world\nyes, you", 'quotes around a cell that holds ","'),
        ("a.csv", ",a\n0,x\n1,y", 'no name for column 1, where line 2 has "0"'),
        ("a.tsv", "a\tb\n1\t2\t3", "a cell that holds a tab"),
        ("a.csv", "a,n\nx,1\ny,2\nTotal:,3", 'line 4 has "Total:", so it may be a total'),
        ("a.csv", "a,n\nx,1\n,\nSource: us,", 'line 4 has "Source: us", so it may be a note'),
        ("a.csv", "a,n\n,USD\nx,1\ny,2", 'line 2 has "USD", so it may be a row of units'),
        ("a.csv", "a,n\nx,1\n\ufeffa,n\ny,2", 'line 3 has "a", so it may be a second header'),
        ("a.csv", "Account,12\n\na,n\nx,1", 'line 3 has "a", so it may be a second header'),
        ("a.csv", "a,n\nx,1\ny,#DIV/0!", 'line 3, column "n", has "#DIV/0!", which is'),
        ("a.tsv", "n\tm\n1.500\t0,5", 'line 2, column "n", has "1.500", whose "." may mark'),
        ("a.csv", "```csv\na,b\n1,2\n```", "Remove the code fence"),
        ("a.jsonl", "\n", "is empty"),
        ("a.jsonl", '{"a":1},\n{"a":2}', "Remove the comma"),
        ("a.jsonl", '{"a":1}\n{"a":1,"a":2}', 'line 2 has the key "a" twice'),
        ("a.jsonl", '{"a":1}\n{"a":\n', "line 2 is not valid JSON"),
        ("a.json", '{"a":1}\n{"a":2}', "is not valid JSON: Extra data"),
        ("a.json", "a,b\n1,2", "is not valid JSON"),
        ("piped", '{"a": 1,\n"b": 2,}', "is not valid JSON"),
    ],
)
def test_what_is_ambiguous_is_named(read, name, content, message):
    with pytest.raises(ValueError, match=name) as refused:
        read(content, name)
    assert message in str(refused.value)


def test_a_table_given_as_the_whole_payload_is_pointed_to_set(tmp_path):
    (tmp_path / "a.csv").write_text(TABLE, encoding="utf-8")
    with pytest.raises(ValueError, match="use --set NAME:=@"):
        read_payload(str(tmp_path / "a.csv"), [])


def test_cells_stay_text_in_a_spreadsheet(saved):
    risky = ["=1+1", " @SUM(A1)", "+1", "-x", "\tx", "007", "12e45", "1-2", "TRUE", LONG, int(LONG)]
    risky += ["MARCH1", "2 Jun 2026", "5 PM", "¥500", "#N/A", "1,500", "1.10", "+1 415 555"]
    plain = [HASH, "é", "2026-06-02", -5, 1.5, True, None, {"a": [1]}]
    content = saved([{"=name": cell} for cell in risky + plain], "out.CSV")["out.CSV"]

    assert content.startswith(b"\xef\xbb\xbf")
    assert [cell for [cell] in cells_of(content)] == [
        *(f"'{cell}" for cell in ["=name", *risky]),
        *[HASH, "é", "2026-06-02", "-5", "1.5", "true", "", '{"a":[1]}'],
    ]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text("0a1.e=-'\",;\t\n é", max_size=5), min_size=1, max_size=4))
def test_saved_text_is_read_back_unchanged(tmp_path_factory, texts):
    rows, path = (
        [{"n": 1, "-a;b": text} for text in texts],
        tmp_path_factory.getbasetemp() / "r.csv",
    )
    save(rawjson.dump(rows), path)
    assert json.loads(read_payload(None, [f"data:=@{path}"]))["data"] == rows


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("é,b\n-1,x\n", [["é", "b"], ["-1", "x"]]),
        ("\ufeff=1\n", [["'=1"]]),
        ("a\nb;-c", [["a"], ["b;-c"]]),
    ],
)
def test_a_sellers_table_opens_as_text_too(saved, text, cells):
    content = saved({"text": text, "content_type": "text/csv"}, "out.csv")["out.csv"]
    assert content.startswith(b'\xef\xbb\xbf"')
    assert cells_of(content) == cells


def test_rows_with_different_fields_and_failed_items_keep_their_places(saved):
    content = saved([{"a": 1}, None, {"b": 2}], "out.csv")["out.csv"]
    assert cells_of(content) == [["a", "b"], ["1", ""], ["", ""], ["", "2"]]


def test_rows_inside_a_result_are_saved_with_the_whole_beside_them(saved):
    files = saved({"rows": [{"a": 1}], "dropped": 2}, "out.csv")
    assert cells_of(files["out.csv"]) == [["a"], ["1"]]
    assert files["out.csv.json"] == b'{"rows":[{"a":1}],"dropped":2}\n'


PICTURE = {"content_type": "image/png", "size": 2, "base64": base64.b64encode(b"\x89P").decode()}


@pytest.mark.parametrize(
    ("result", "name", "content"),
    [
        (rawjson.parse(ROWS.encode()), "out.json", ROWS.encode() + b"\n"),
        ([{"a": 1}, 2], "out.jsonl", b'{"a":1}\n2\n'),
        (PICTURE, "out.png", b"\x89P"),
        ({"text": "<p>é\r\n", "content_type": "text/html"}, "out.html", "<p>é\r\n".encode()),
        ({"text": "a,b\n-1,x\n", "content_type": "text/csv"}, "out.txt", b"a,b\n-1,x\n"),
        (
            {"text": "a\n=1\n", "content_type": "text/csv"},
            "o.csv",
            b'\xef\xbb\xbf"a"\r\n"\'=1"\r\n',
        ),
        ("words", "out.txt", b"words"),
        ({"a": 1}, "out", b'{"a":1}\n'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_result_is_written_as_its_file_asks(saved, result, name, content):
    assert saved(result, name) == {name: content}


@pytest.mark.parametrize(
    ("result", "name"),
    [
        ({"a": 1}, "o.csv"),
        (PICTURE, "o.csv"),
        ([{}], "o.xlsx"),
        (PICTURE | {"base64": "!"}, "o.png"),
    ],
)
def test_a_result_that_does_not_suit_goes_beside_and_replaces_nothing(
    saved, tmp_path, result, name
):
    (tmp_path / f"{name}.json").write_text("mine")
    files = saved(result, name)
    assert json.loads(files.pop(f"{name}.2.json")) == result
    assert files == {f"{name}.json": b"mine"}
