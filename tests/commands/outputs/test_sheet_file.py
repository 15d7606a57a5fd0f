"""From a person's file to a batch's rows, and back to their table with its results."""

import csv
import io
import json
import os
from unittest import mock

import pytest

from distill_pipeline.cli.inputs.sheet import read_sheet
from distill_pipeline.cli.outputs.batch import RowProgress
from distill_pipeline.cli.outputs.sheet_file import save_sheet
from distill_pipeline.models import Status
from pipeline_core.protocol import rawjson
from tests.harness.answers import batch

EXCEL = (
    '\ufeffname;zip;share\r\n"A; B";01001;1,50\r\n;;\r\n\r\n Ü ;="007";\r\n"A; B";01001;1,50\r\n'
)


@pytest.fixture
def sheet_of(tmp_path):
    def read(text, name="in.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return read_sheet(str(tmp_path / name))

    return read


def done(output, cost=1500):
    return rawjson.dump({"status": "completed", "output": output, "error": None, "cost": cost})


def table(path, separator=","):
    text = path.read_bytes().decode("utf-8-sig")
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))


def test_cells_are_sent_as_text_and_blank_rows_are_not_sent(sheet_of):
    first = {"name": "A; B", "zip": "01001", "share": "1,50"}
    second = {"name": "Ü", "zip": "007", "share": ""}
    assert [*map(json.loads, sheet_of(EXCEL).rows)] == [first, second, first]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("in.json", '[{"a": "1"}]'),
        ("in.jsonl", '{"a": "1"}\r\n\r\n'),
        ("in", '{"a": "1"}'),
        ("in", "a\n1"),
        ("IN.CSV", "sep=;\na\n1\n"),
    ],
)
def test_each_format_gives_the_same_rows(sheet_of, name, text):
    assert [*map(json.loads, sheet_of(text, name).rows)] == [{"a": "1"}]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("in.csv", "a,a\n1,2", '2 columns named "a"'),
        ("in.csv", "a,,c\n1,2,3", "no name for column 2"),
        ("in.csv", "a,b\n1,2\n1,2,3", "line 3 has 3 cells"),
        ("in.csv", "a,b\n1,2\n1", "line 3 has 1 cell"),
        ("in.csv", "a,b\n", "has no rows"),
        ("in.csv", "", "is empty"),
        ("in.xlsx", "PK\x03\x04\0", "CSV UTF-8"),
        ("in.json", '[{"a": 1}, 2]', "Row 2 is not"),
        ("in.json", '{"rows": []}', "an array of objects"),
        pytest.param("in.csv", "a\n" + "x\n" * 10_001, "10,001 rows", id="too many"),
    ],
)
def test_a_file_that_cannot_be_rows_is_refused_with_the_cause(sheet_of, name, text, cause):
    with pytest.raises(ValueError, match=cause):
        sheet_of(text, name)


def test_every_line_keeps_its_place_and_its_cells_as_written(sheet_of, tmp_path):
    failed = rawjson.dump({"status": "failed", "error": "HTTP 500", "cost": 250})
    save_sheet(sheet_of(EXCEL), [done({"score": 1.5}), failed], out := tmp_path / "out.csv")
    assert out.read_bytes().startswith("\ufeff".encode())
    assert table(out, ";") == [
        ["name", "zip", "share", "score", "status", "error", "cost"],
        ["A; B", "01001", "1,50", "1,5", "completed", "", "0,0015"],
        [""] * 7,
        [""] * 7,
        [" Ü ", '="007"', "", "", "failed", "HTTP 500", "0,00025"],
        ["A; B", "01001", "1,50", "", "not_run", "", "0,00"],
    ]


def test_titles_line_breaks_and_padded_quotes_keep_results_on_their_rows(sheet_of, tmp_path):
    sheet = sheet_of('sep=,\nLeads\n\na,b\n"two\nlines",x\ny, "p,q"\nz,w,,\n')
    save_sheet(sheet, [done("one"), done("two"), done("three")], out := tmp_path / "out.csv")
    assert [row[:5] for row in table(out)] == [
        ["sep=", ""],
        ["Leads", "", "", "", ""],
        [""] * 5,
        ["a", "b", "", "", "output"],
        ["two\nlines", "x", "", "", "one"],
        ["y", "p,q", "", "", "two"],
        ["z", "w", "", "", "three"],
    ]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_a_column_whose_name_is_taken_gets_another_and_that_is_said(sheet_of, tmp_path, name):
    sheet, result = sheet_of("Email,cost\nmine,9\n"), done({"email": "new", "status": "ok"})
    _, *notes = save_sheet(sheet, [result], out := tmp_path / name)
    row = json.loads(out.read_text()) if "json" in name else dict(zip(*table(out), strict=True))
    assert [*row] == ["Email", "cost", "email_2", "status_2", "status", "error", "cost_2"]
    assert [*row.values()][:5] == ["mine", "9", "new", "ok", "completed"]
    assert len(notes) == 3


def test_a_sellers_text_cannot_become_a_formula(sheet_of, tmp_path):
    result = {"status": "failed", "output": {"=name": "@cell", "zip": "01001"}, "error": "=1+1"}
    save_sheet(sheet_of("a\nx\n"), [rawjson.dump(result)], out := tmp_path / "out.csv")
    header, row = table(out)
    assert (header[1], row[1:5]) == ("'=name", ["'@cell", "'01001", "failed", "'=1+1"])


def test_without_its_input_a_table_numbers_its_rows(tmp_path):
    save_sheet(None, [done({"a": "x"}), done({"b": "y"})], out := tmp_path / "out.tsv")
    columns = [["row", "a", "b"], ["1", "x", ""], ["2", "", "y"]]
    assert [row[:3] for row in table(out, "\t")] == columns


def test_a_write_that_fails_leaves_the_old_file_whole(tmp_path):
    (out := tmp_path / "out.csv").write_text("mine")
    with (
        mock.patch.object(os, "fsync", side_effect=OSError("full")),
        pytest.raises(OSError, match="full"),
    ):
        save_sheet(None, [done(1)], out)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.csv": "mine"}


def test_a_file_that_is_replaced_keeps_its_link_and_its_mode(tmp_path):
    (real := tmp_path / "real.csv").touch(0o600)
    (link := tmp_path / "link.csv").symlink_to(real)
    save_sheet(None, [done(1)], link)
    assert (link.is_symlink(), real.stat().st_mode & 0o777, len(table(real))) == (True, 0o600, 2)


def test_time_left_goes_by_the_rows_that_ran_and_not_by_those_reused():
    clock = mock.Mock()
    progress, told = RowProgress(is_terminal=False, clock=clock), []
    for clock.return_value, completed in ((0, 0), (1, 500), (5, 550), (11, 600)):
        status = Status.model_validate(batch("running", 1000, completed))
        told += [text.plain.strip() for text in progress.newly_ended(status)]
    assert told == [
        "500/1,000 rows, 0.004 USDC spent",
        "600/1,000 rows, 0.004 USDC spent, about 40 s left",
    ]
