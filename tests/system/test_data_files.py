"""The readers of JSON, CSV and Parquet."""

import json
import math
import shutil
import subprocess
import sys

import pytest

ROWS = [{"city": 'Zürich, "ZH"; {x}\\', "code": "007"}, {"city": "a\nb", "code": "1,5"}]
A, B = (json.dumps(row, ensure_ascii=False) for row in ROWS)
TABLE = 'city|code\n"Zürich, ""ZH""; {x}\\"|007\n"a\nb"|"1,5"\n'


def table(separator, above="", newline="\n"):
    text = above + TABLE.replace("|", separator)
    return text.replace("\n", newline).replace(f"a{newline}b", "a\nb")


@pytest.fixture
def read(rollq):
    """Gives the file's rows or, with `status`, the log."""

    def read(name, content=None, status=0, env=None):
        if content is not None:
            data = content if isinstance(content, bytes) else content.encode()
            (rollq.cwd / name).write_bytes(data)
        program = rollq.binary.parent / "tests/programs/read_rows"
        process = rollq.start_program(program, name, env=env)
        process.wait(status)
        return process.log if status else [json.loads(x) for x in process.out.split("\n") if x]

    return read


SAME_ROWS = {
    "plain.jsonl": f"{A}\n{B}\n",
    "windows.jsonl": f"\ufeff{A}\r\n\r\n{B}",
    "lines.json": f"{A}\n{B}\n",
    "list.json": json.dumps(ROWS, indent=2),
    "comma.csv": table(","),
    "excel.CSV": "\ufeff" + table(";", newline="\r\n"),
    "tab.tsv": table("\t"),
    "title.csv": table(",", "Cities\n\n"),
    "windows_title.csv": "\ufeff" + table(";", "\nCities, all, 2024\n\n\n", "\r\n"),
    "padded_title.csv": table(",", '"Cities\nof note",\n,\n'),
    "hint.csv": table(";", "sep=;\n"),
    "empty_rows.csv": table(",").replace("007\n", "007\n\n,\n , \n") + ",\n\n",
    "spaces.csv": table(",", "  \n").replace("007\n", "007\n   \n") + " ",
    "spaces_crlf.tsv": table("\t", newline="\r\n").replace("007\r\n", "007\r\n \r\n"),
    "cr_then_lf.csv": table(",").replace("007\n", "007\r"),
    "joined.csv": table(",").replace("007\n", "007\ncity,code\n\ufeffcity, code\n"),
    "lf_then_crlf.csv": table(",").replace("007\n", "007\r\n"),
    "crlf_then_lf.tsv": table("\t", newline="\r\n").replace("007\r\n", "007\n"),
    "mixed_title.csv": "\ufeff" + '"Cities\r\nof note";\r\n\n' + table(";"),
    "wrapped_title.csv": '"Cities\nof note",\r\n' + table(",", newline="\r\n"),
    "marked_title.csv": '\ufeff"Cities\nof note",\r\n' + table(",", newline="\r\n"),
    "marked_title_lf.csv": '\ufeff"Cities\nof note"\n' + table(","),
    "marked_title_cr.csv": '\ufeff"Cities\nof note"\r' + table(",", newline="\r"),
    "old_mac.csv": table(",", "Cities\n", newline="\r"),
    "it's [a] *;.csv": table(","),
}


@pytest.mark.parametrize("name", SAME_ROWS)
def test_every_form_gives_the_same_rows(read, name):
    assert read(name, SAME_ROWS[name]) == ROWS


def test_an_object_of_objects_is_keyed_and_any_other_is_one_row(read):
    keyed = {"x": ROWS[0], "y": ROWS[1]}
    assert read("a.json", json.dumps(keyed)) == [row | {"_key": k} for k, row in keyed.items()]
    assert read("a.jsonl", json.dumps(keyed)) == [keyed]
    assert read("b.json", json.dumps(keyed) * 2) == [keyed, keyed]
    assert read("c.json", json.dumps(keyed | {"z": []})) == [keyed | {"z": []}]


def test_escapes_survive_at_every_position_across_a_block_edge(read):
    rows = [{"a": "x" * 65500 + '\\"}' * 20}]
    for padding in range(5):
        assert read("a.jsonl", " " * padding + json.dumps(rows[0]) * 2) == rows * 2


def test_one_column_and_an_unnamed_index_column_are_read(read):
    assert read("a.csv", "q\nx; y\nz\n") == [{"q": "x; y"}, {"q": "z"}]
    assert read("b.csv", ",q,a\n0,x,\n1,y,2\n") == [{"q": "x", "a": ""}, {"q": "y", "a": "2"}]


@pytest.mark.parametrize("inner, ending", [("\n", "\r\n"), ("\r\n", "\n"), ("\r", "\n")])
def test_a_line_break_in_the_header_is_not_taken_for_the_ending(read, inner, ending):
    text = ending.join([f'"a{inner}b",c', "1,2", '"3","4"', ""])
    assert read("a.csv", text) == [{f"a{inner}b": "1", "c": "2"}, {f"a{inner}b": "3", "c": "4"}]


def test_mixed_line_endings_leave_the_line_breaks_in_cells_alone(read):
    text = 'q,a\n"x\r\ny",5" nail\r\n"say ""\r\n""",z\n'
    assert read("a.csv", text) == [{"q": "x\r\ny", "a": '5" nail'}, {"q": 'say "\r\n"', "a": "z"}]


def test_spaces_that_begin_a_row_stay_in_its_cell(read):
    text = 'q,a\n  x,1\n"y\n  \n",2\n'
    assert read("a.csv", text) == [{"q": "  x", "a": "1"}, {"q": "y\n  \n", "a": "2"}]


def test_nan_is_null_and_an_integer_beyond_64_bits_keeps_its_digits(read, tmp_path):
    words = f'NaN \\" NaN, {2**64}'
    sql = f"""COPY (SELECT 'nan'::DOUBLE AS a, ['inf'::FLOAT, '-inf', 1.5] AS b, 1e300 AS c,
        {{'n': {18 * 10**18}::UBIGINT}} AS d, ({-(2**63)})::BIGINT AS e, 'NaN' AS f, '{words}' AS g
    ) TO 'a.parquet'"""
    subprocess.run(["duckdb", "-c", sql], cwd=tmp_path, check=True)
    kept = {"c": 1e300, "e": -(2**63), "f": "NaN", "g": words}
    rows = [kept | {"a": None, "b": [None, None, 1.5], "d": {"n": "18000000000000000000"}}]
    assert read("a.parquet") == rows
    written = {"a": math.nan, "b": [math.inf, -math.inf, 1.5], "d": {"n": 18 * 10**18}}
    assert read("a.jsonl", json.dumps(kept | written)) == rows


def test_parquet_is_read_without_duckdb_on_the_path_or_its_init_file(read, tmp_path):
    sql = "COPY (SELECT range AS n, {'x': ['a']} AS s FROM range(3000)) TO 'a.parquet'"
    subprocess.run(["duckdb", "-c", sql], cwd=tmp_path, check=True)
    (tmp_path / ".duckdbrc").write_text("SELECT 'noise';\n")
    rows = read("a.parquet", env={"PATH": "/nowhere", "HOME": tmp_path})
    assert rows == [{"n": n, "s": {"x": ["a"]}} for n in range(3000)]


def test_duckdb_may_be_a_wrapper_that_closes_descriptors_as_pips_does(read, tmp_path):
    wrapper = tmp_path / "duckdb"
    wrapper.write_text(
        f"#!{sys.executable}\nimport subprocess, sys\nopen('wrapped', 'w')\n"
        f"sys.exit(subprocess.call([{shutil.which('duckdb')!r}, *sys.argv[1:]]))\n"
    )
    wrapper.chmod(0o755)
    assert read("a.csv", table(","), env={"PATH": tmp_path}) == ROWS
    assert (tmp_path / "wrapped").exists()


REFUSALS = {
    "broken.jsonl": (f'{A}\n\n{{"a": 1,}}\n', "broken.jsonl:3: the row is not valid JSON"),
    "unclosed.jsonl": (f'{{"a": 1\n{A}\n', "unclosed.jsonl:1: the row is not valid JSON"),
    "huge.jsonl": ('{"a": 1e999}', "huge.jsonl:1: the row is not valid JSON: real number overflow"),
    "nan.json": ('[{"a": NaN,\n"b": nan}]', "near 'nan', on line 2"),
    "scalar.jsonl": (f"{A}\n7\n", "scalar.jsonl:2: expected a row"),
    "cut.json": (f"[{A},\n{B}", "cut.json:2: expected a comma or the list's closing bracket"),
    "cut_keyed.json": (f'{{"x": {A},\n"y": {B[:-3]}', "cut_keyed.json:2: the row is not valid"),
    "deep.jsonl": ('{"a":' + "[" * 99 + "]" * 99 + "}", "nested more than"),
    "wide.jsonl": (A.encode("utf-16"), "save the file as UTF-8"),
    "empty.jsonl": ("\n", "has no rows"),
    "empty.csv": ("", "has no rows"),
    "header.csv": ("a,b\n", "has no rows"),
    "uneven.csv": ("a,b\n1,2\n1,2,3\n", "Line: 3"),
    "short.csv": ("a,b\n1,2\n3,4\n5\n", "Line: 4"),
    "stray_return.csv": ("a,b\n1,2\n3,x\ry\n", "Line: 4"),
    "spaces_then_short.csv": ("a,b\r\n1,2\r\n  \r\n3,4\r\n5\r\n", "Line: 5"),
    "mixed_uneven.csv": ("a,b\r\n1,2\n1,2,3\r\n", "Line: 3"),
    "open_quote.csv": ('a,b\n1,"2\n3,4\n', "quote"),
    "twice.csv": ("a,A\n1,2\n", "two columns are named `A`"),
    "latin.csv": ("a,b\ncafé,1\n".encode("latin-1"), "not utf-8"),
    "wide.csv": ("a,b\n1,2\n".encode("utf-16"), "CSV UTF-8"),
    "text.parquet": ("This is not a Parquet file.", "cannot read text.parquet"),
    "absent.json": (None, "check the path"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_names_the_file_and_the_cause(read, name):
    content, cause = REFUSALS[name]
    log = read(name, content, status=2)
    assert name in log and cause in log


def test_a_refusal_while_most_of_a_table_is_unread_is_reported(read):
    log = read("a.csv", "a,A\n" + ("1," + "x" * 1000 + "\n") * 60_000, status=2)
    assert "two columns are named `A`" in log
