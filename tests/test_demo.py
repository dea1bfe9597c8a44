import shlex

import duckdb
import pytest

from starcube.demo.generate import generate


def test_the_demo_shows_pivots_and_its_suggestions_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = cli("demo", "--customers", 500)
    assert done.code == 0
    assert "revenue by time.year" in done.out
    suggestions = done.out.partition("Try next:\n")[2].splitlines()
    assert [cli(*shlex.split(each)[1:]).code for each in suggestions] == [0] * 6
    assert cli("demo", "--customers", 200).code == 0


def test_the_demo_replaces_no_real_warehouse(cli, loaded):
    before = loaded.read_bytes()
    assert "holds another warehouse" in cli("demo", loaded).err
    assert loaded.read_bytes() == before


def test_a_seed_settles_the_shop():
    assert generate(200, 1) == generate(200, 1)
    assert generate(200, 1)["sales"] != generate(200, 2)["sales"]


@pytest.mark.parametrize(
    "ratio",
    [
        "count(*) FILTER (month(ordered_at) = 12) / count(*) FILTER (month(ordered_at) = 2)",
        "count(*) FILTER (category = 'Garden' AND month(ordered_at) = 5)"
        "/ count(*) FILTER (category = 'Garden' AND month(ordered_at) = 11)",
        "avg(unit_price) FILTER (type = 'big spender')"
        "/ avg(unit_price) FILTER (type = 'bargain hunter')",
        "avg((quantity < 0)::INT) FILTER (family = 'Clothing') / avg((quantity < 0)::INT)",
        "avg((name LIKE '%film pack')::INT) FILTER (has_camera)"
        "/ avg((name LIKE '%film pack')::INT)",
    ],
)
def test_there_are_patterns_to_find(ratio):
    with duckdb.connect() as connection:
        for name, table in generate(2000, 0).items():
            connection.register(name, table)
        lines = (
            "SELECT *, bool_or(name LIKE '%camera') OVER (PARTITION BY order_id) AS has_camera "
            "FROM sales JOIN products USING (product_id) JOIN customers USING (customer_id)"
        )
        assert connection.sql(f"SELECT {ratio} FROM ({lines})").fetchall()[0][0] > 1.7
