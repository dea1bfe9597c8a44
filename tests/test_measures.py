import statistics
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import starcube
from starcube import StarcubeError
from tests.helpers import load_tuned, rows

QUANTITIES = [2, 1, 4, 1, 1, 3, 5, -1, 2]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("revenue", Decimal("245.00")),
        ("count(*)", 9),
        ("count(customer_id)", 8),
        ("count_if(quantity > 2)", 3),
        ("customers", 3),
        ("count(distinct region.city)", 3),
        ("count(distinct order_id, product_id)", 9),
        ("min(price)", Decimal("5.00")),
        ("max(sold_at)", datetime(2025, 2, 28, 15)),
        ("max(product.item)", "Tea"),
        ("avg(quantity)", pytest.approx(2)),
        ("stddev(quantity)", pytest.approx(statistics.stdev(QUANTITIES))),
        ("var_pop(quantity)", pytest.approx(statistics.pvariance(QUANTITIES))),
        ("median(quantity)", 2),
        ("median(price) FILTER (WHERE order_id IN (7, 8))", pytest.approx(13.625)),
        ("quantile_cont(quantity, 0.95)", pytest.approx(4.6)),
        ("percentile_cont(0.5) WITHIN GROUP (ORDER BY price)", pytest.approx(7.25)),
        ("sum(quantity) FILTER (WHERE region.state = 'MO')", 5),
        ("sum(distinct quantity)", 14),
        ("geomean(abs(quantity))", pytest.approx(statistics.geometric_mean(map(abs, QUANTITIES)))),
        ("round(revenue / units, 1)", pytest.approx(13.6)),
        ("CASE WHEN units = 18 THEN 'yes' END", "yes"),
    ],
)
def test_a_measure_over_all_facts(sales, formula, expected):
    assert rows(sales.view(formula)) == [(expected,)]


def test_totals_of_a_distinct_count_and_of_a_ratio_are_not_sums_of_cells(sales):
    assert rows(sales.view("customers", "price").rows("time.year").totals()) == [
        (2023, 2, 150 / 8, ""),
        (2024, 2, 80.5 / 8, ""),
        (2025, 1, 7.25, ""),
        (None, 3, pytest.approx(245 / 18), "time.year"),
    ]


def test_an_empty_sum_is_zero_in_addition_unless_all_terms_are_empty(sales):
    view = sales.view("refunds", "gross", "refunds - refunds", "revenue - 2 * refunds")
    assert rows(view.rows("time.year"))[:2] == [
        (2023, None, 150, None, 150),
        (2024, 20, Decimal("100.5"), 0, Decimal("40.5")),
    ]


def test_an_empty_average_is_not_zero_in_addition(sales):
    view = sales.view("units + avg(quantity) FILTER (WHERE quantity < 0)").rows("time.year")
    assert rows(view) == [(2023, None), (2024, 7), (2025, None)]


@pytest.mark.parametrize(
    "formula", ["revenue / 0", "units // (units - 18)", "sum(1 / (price * 0))"]
)
def test_dividing_by_zero_is_empty(sales, formula):
    assert rows(sales.view(formula)) == [(None,)]


def test_with_no_facts_there_is_one_empty_cell_or_no_row(sales):
    nothing = sales.view("units", "count(*)", "customers").where("time.year = 1900")
    assert rows(nothing) == [(None, None, None)]
    assert rows(nothing.rows("time.year").totals()) == []


def test_a_query_may_build_on_its_own_measures(sales):
    view = sales.view("twice = units * 2", "Net Units = twice - units", half='"Net Units" / 2')
    assert view.to_arrow().to_pylist() == [{"twice": 36, "Net Units": 18, "half": 9}]


def test_another_cube_is_aggregated_before_it_meets_this_one(sales):
    assert rows(sales.view("units", "stock.on_hand").rows("product.item")) == [
        ("Drink", "Coffee", 3, None),
        ("Drink", "Tea", 12, 50),
        ("Kitchen", "Kettle", 1, 4),
        ("Kitchen", "Toaster", None, 7),
        (None, None, 2, None),
    ]


def test_a_measure_is_empty_under_a_dimension_that_its_cube_lacks(sales):
    view = sales.view("stock.on_hand - units").rows("time.year").totals()
    assert [row[1] for row in rows(view)] == [None, None, None, 61 - 18]
    assert view.result().notes == ("cube 'stock' has no 'time', so its measures are empty there",)
    assert rows(sales.view("stock.on_hand").where("time.year = 2024")) == [(None,)]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("revnue", "no measure 'revnue' in cube 'sales'. Did you mean 'revenue'?"),
        ("sum(quantty)", "no column 'quantty' in cube 'sales'. Did you mean 'quantity'?"),
        ("quantity", "'quantity' is a column, and a measure is needed here"),
        ("sum(revenue)", "the measure of that name can be"),
        ("sum(product.item)", "needs numbers, and product.item holds text"),
        ("sum(quantity", "cannot read `sum(quantity` as SQL"),
        ("1 + 1", "needs a measure that reads the facts"),
        ("stok.on_hand", "no cube 'stok'. Did you mean 'stock'?"),
        ("sum((SELECT 1))", "may not hold a subquery"),
        ("sum(quantity) OVER ()", "may not hold a window function"),
        ("sum(random())", "may not hold random()"),
        ("units; DROP TABLE sales", "as SQL near `DROP`"),
        ("no_such_function(units)", "no_such_function"),
        ("+".join(["units"] * 400), "nested"),
    ],
)
def test_a_bad_measure_is_refused_with_its_cause(sales, formula, message):
    with pytest.raises(StarcubeError) as error:
        sales.view(formula).to_arrow()
    assert message in str(error.value)


def one_table(folder, measures, **columns):
    pq.write_table(pa.table(columns), folder / "facts.parquet")
    (folder / "model.yml").write_text(
        "tables: {facts: facts.parquet}\n"
        "dimensions: {g: {levels: {a: a, b: b}}}\n"
        f"cubes: {{c: {{table: facts, dimensions: {{g: null}}, measures: {{{measures}}}}}}}"
    )
    load_tuned(folder / "w.duckdb", folder / "model.yml")
    return folder / "w.duckdb"


@pytest.mark.parametrize("aggregates", [True, False])
def test_a_spread_near_a_billion_keeps_its_digits(tmp_path, aggregates):
    values = [1e9 + (index * 7919 % 1000) / 1024 for index in range(3000)]
    groups = {"a": [i % 3 for i in range(3000)], "b": [i % 10 for i in range(3000)]}
    path = one_table(tmp_path, "s: stddev(x)", x=values, **groups)
    with starcube.connect(path, aggregates=aggregates) as shop:
        spreads = [row[1] for row in rows(shop.cube().view("s").rows("g.a").totals())]
    expected = [
        *(statistics.stdev(values[start::3]) for start in range(3)),
        statistics.stdev(values),
    ]
    assert spreads == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("aggregates", [True, False])
def test_sums_stay_exact_past_64_bits(tmp_path, aggregates):
    wide = pa.array([Decimal(10**25) + Decimal("0.01")] * 100, pa.decimal128(30, 2))
    measures = "n: sum(x), d: sum(w), m: max(x), twice: n + n"
    path = one_table(tmp_path, measures, x=[2**62 + 1] * 100, w=wide, a=[1] * 100, b=[2] * 100)
    with starcube.connect(path, aggregates=aggregates) as shop:
        total = 100 * (2**62 + 1)
        assert rows(shop.cube().view()) == [(total, 10**27 + 1, 2**62 + 1, 2 * total)]


def test_infinities_and_nans_merge_as_they_do_in_sql(tmp_path):
    nan, inf = float("nan"), float("inf")
    values = [1.0, nan, nan, nan, inf, -inf, None, None, -0.0, 0.0] * 20
    groups = {"a": [i % 10 // 2 for i in range(200)], "b": [i % 2 for i in range(200)]}
    path = one_table(
        tmp_path, "s: sum(x), lo: min(x), hi: max(x), n: count(distinct x)", x=values, **groups
    )
    with starcube.connect(path) as tuned, starcube.connect(path, aggregates=False) as plain:
        views = [each.cube().view().rows("g.a").totals() for each in (tuned, plain)]
        assert "star" not in views[0].explain()
        assert views[0].to_pandas().equals(views[1].to_pandas())
