"""The example models on public data, against published figures."""

from decimal import Decimal

import duckdb
import pytest

import starcube
from tests.helpers import ROOT, rows


@pytest.fixture(scope="module", params=[True, False], ids=["tuned", "star"])
def example(request, public_data, tmp_path_factory):
    opened = {}

    def connect(name):
        if name not in opened:
            path = tmp_path_factory.mktemp(name) / "w.duckdb"
            model = ROOT / "examples" / f"{name}.yml"
            report = starcube.load(path, model, data=public_data / name, tune=request.param)
            assert not report.notes
            opened[name] = starcube.connect(path)
        return opened[name]

    yield connect
    for each in opened.values():
        each.close()


def test_foodmart_gives_mondrian_s_figures(example):
    sales = example("foodmart").cube("sales")
    assert rows(sales.view("units", "revenue", "customers")) == [
        (266_773, Decimal("565238.13"), 5581)
    ]
    assert rows(sales.view("units").rows("product.family")) == [
        ("Drink", 24_597),
        ("Food", 191_940),
        ("Non-Consumable", 50_236),
    ]
    quarters = [row[-1] for row in rows(sales.view("units").rows("time.quarter"))]
    assert quarters == [66_291, 62_610, 65_848, 72_024]
    assert sales.view("units").rows("basket.id").to_arrow().num_rows == 20_530


def test_online_retail_has_one_total_by_any_level(example):
    shop = example("online_retail")
    for level in (each.name for each in shop.describe() if each.kind in ("level", "attribute")):
        revenue = shop.cube().view("revenue").rows(level).to_arrow()["revenue"].to_pylist()
        assert sum(revenue) == Decimal("9747747.934"), level
    assert rows(shop.cube().view("lines").rows("customer.id"))[-1] == (None, 135_080)
    assert rows(shop.cube().view("lines", "invoices", "customers")) == [(541_909, 25_900, 4372)]


def test_northwind_s_freight_does_not_fan_out(example):
    view = example("northwind").cube("sales").view("revenue", "orders.freight")
    totals = (Decimal("1265793.0395"), Decimal("64942.69"))
    assert rows(view) == [totals]
    by_customer = rows(view.rows("customer.id"))
    assert (sum(row[-2] for row in by_customer), sum(row[-1] for row in by_customer)) == totals


def test_online_retail_s_last_month_fell_by_42_percent_only_for_being_short(example):
    view = (
        example("online_retail")
        .cube()
        .view("revenue / prior(revenue, time.year) - 1", "growth(revenue, time.year)")
    )
    result = view.rows("time.month").where("time.month = '2011-12'").result()
    assert [round(each[0].as_py(), 2) for each in result.tidy().columns[3:]] == [-0.42, 0.15]
    assert result.incomplete == {("time.month", "2011-12")}


def test_foodmart_s_employees_roll_up_as_its_closure_table_says(example, public_data):
    folder = public_data / "foodmart"
    with duckdb.connect() as connection:
        expected = connection.sql(
            f"SELECT supervisor_id, sum(salary_paid) FROM '{folder}/salary.parquet' "
            f"JOIN '{folder}/employee_closure.parquet' USING (employee_id) GROUP BY ALL"
        ).fetchall()
    found = rows(example("foodmart").cube("payroll").view("salary").rows("employee.id"))
    assert {row[0]: row[-1] for row in found} == dict(expected)


def test_foodmart_s_ragged_stores_keep_their_total_at_every_level(example):
    sales = example("foodmart").cube("sales")
    for level in "country", "state", "city":
        assert (
            sum(row[-1] for row in rows(sales.view("units").rows(f"ragged_region.{level}")))
            == 266_773
        )
    (israel,) = sales.members("ragged_region.country", search="Israel")
    assert [each.value for each in israel.children] == ["Haifa", "Tel Aviv"]
