from datetime import date, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import starcube
from starcube import StarcubeError


def load(folder, source):
    (folder / "model.yml").write_text(f"tables:\n  t: {source}\n")
    starcube.load(folder / "w.duckdb", folder / "model.yml")
    with duckdb.connect() as connection:
        connection.execute(f"ATTACH '{folder}/w.duckdb' AS w (READ_ONLY)")
        return connection.sql("FROM w.t").to_arrow_table().to_pydict()


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1", "-20", "", "NULL", "n/a"], [1, -20, None, None, None]),
        (["17850.0", "3.00"], [17850, 3]),
        (["1"] * 60_000 + ["2.5"], [Decimal(1)] * 60_000 + [Decimal("2.5")]),
        (["1"] * 60_000 + ["00456"], ["1"] * 60_000 + ["00456"]),
        (["1E5", "2E7"], ["1E5", "2E7"]),
        (["0.123456789", "1.5e-07"], [0.123456789, 1.5e-07]),
        (["12345678901234567890", "1"], ["12345678901234567890", "1"]),
        (["1234567890123456.78", "1"], [Decimal("1234567890123456.78"), Decimal(1)]),
        (["2024-02-29", "2024-03-01 00:00:00.000"], [date(2024, 2, 29), date(2024, 3, 1)]),
        (["2024-02-29", "2024-03-01T08:30"], [datetime(2024, 2, 29), datetime(2024, 3, 1, 8, 30)]),
        (["01/02/2024"], ["01/02/2024"]),
        (["2024-13-45", "2024-01-01"], ["2024-13-45", "2024-01-01"]),
        (["true", "FALSE"], [True, False]),
        (["NA", "ZA", "NULL", " x "], ["NA", "ZA", None, " x "]),
    ],
    ids=lambda value: str(value[-1]),
)
def test_a_column_is_typed_by_all_its_values(tmp_path, texts, values):
    (tmp_path / "t.csv").write_text("id,x\n" + "".join(f"0,{each}\n" for each in texts))
    read = load(tmp_path, "t.csv")["x"]
    assert [(type(each), each) for each in read] == [(type(each), each) for each in values]


@pytest.mark.parametrize(
    "content",
    [
        'id,the name\n1,"é, ""x""\ny"\n',
        '\ufeffid,the name\r\n1,"é, ""x""\ny"\r\n\r\n,\r\n',
        '"id"; the name \n1;"é, ""x""\ny"',
        'id\tthe name\n1\t"é, ""x""\ny"\n',
    ],
)
def test_separators_and_line_ends_make_no_difference(tmp_path, content):
    (tmp_path / "t[1].csv").write_text(content, encoding="utf-8", newline="")
    assert load(tmp_path, "t[1].csv") == {"id": [1], "the name": ['é, "x"\ny']}


def test_another_encoding_is_named_or_asked_for(tmp_path):
    (tmp_path / "t.csv").write_bytes(b"name\n" + b"plain\n" * 9000 + "café\n".encode("cp1252"))
    with pytest.raises(StarcubeError, match=r"t\.csv, line 9002.*encoding: cp1252"):
        load(tmp_path, "t.csv")
    assert load(tmp_path, "{path: t.csv, encoding: cp1252}")["name"][-1] == "café"


def test_files_are_matched_by_column_name_and_typed_together(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    (tmp_path / "b.csv").write_text("Y,X\n3.5,4\n")
    assert load(tmp_path, "['*.csv', a.csv]") == {"x": [1, 4], "y": [2, Decimal("3.5")]}
    pq.write_table(pa.table({"x": [1]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"x": [2.5]}), tmp_path / "b.parquet")
    assert load(tmp_path, "'*.parquet'") == {"x": [1, 2.5]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"t.csv": "a,b\n1,2\n3,4,5\n"}, r"t\.csv, line 3: 3 fields, where the header has 2"),
        ({"t.csv": "a,b\n1,2\n3\n"}, r"t\.csv, line 3: 1 field, where the header has 2"),
        ({"t.csv": 'a,b\n1,"2\n3,4\n'}, r"t\.csv, line 2: .*quote"),
        ({"t.csv": "Report,,\na,b,c\n"}, "line 1: column 2 has no name"),
        ({"t.csv": "a,A\n1,2\n"}, "two columns are named 'A'"),
        ({"t.csv": "a,b\nx,1.5\ny,2\nTotal,3.50\n,\n"}, "holds the total of 'b'"),
        ({"t.csv": ""}, "no header line"),
        ({"t.csv": "a,b\n", "u.csv": "a\n"}, r"t\.csv has a column 'b' that .*u\.csv lacks"),
        ({"t.parquet": "text"}, r"cannot read .*t\.parquet as Parquet"),
        ({"t.docx": "text"}, "neither Parquet nor CSV"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, files, message):
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    with pytest.raises(StarcubeError, match=message):
        load(tmp_path, list(files))
