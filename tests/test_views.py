from concurrent.futures import ThreadPoolExecutor

import duckdb
import pyarrow as pa
import pytest

import starcube
from starcube import StarcubeError
from tests.helpers import rows


def test_a_member_is_its_whole_path_and_the_unknown_member_is_not_a_total(sales):
    assert sales.view("units").rows("region.city").totals().to_arrow().to_pydict() == {
        "region.state": ["IL", "IL", "IL", "MO", "MO", None, None, None],
        "region.city": ["Chicago", "Springfield", None, "Springfield", None, None, None, None],
        "units": [8, 3, 11, 5, 5, 2, 2, 18],
        "total_over": [
            *["", "", "region.city"],
            *["", "region.city"] * 2,
            "region.state region.city",
        ],
    }


def test_tidy_columns_have_captions_and_plain_types(sales):
    schema = sales.view("units", "price").rows("customer.id").columns("time.year").to_arrow().schema
    assert schema == pa.schema(
        {
            "customer.id": pa.int64(),
            "customer.id.caption": pa.string(),
            "time.year": pa.int64(),
            "units": pa.int64(),
            "price": pa.float64(),
        }
    )


def test_views_are_immutable(sales):
    base = sales.view("units")
    base.rows("time.year").where("time.year = 2023").totals()
    assert rows(base) == [(18,)]


def test_weekdays_run_from_monday(sales):
    days = [row[0] for row in rows(sales.view("units").rows("time.weekday"))]
    assert days == ["Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


def test_sorting_with_totals_keeps_children_under_their_parents(sales):
    view = sales.view("units").rows("product.item").totals().sort("units")
    assert [row[2] for row in rows(view)] == [1, 1, 2, 2, 3, 12, 15, 18]


def test_top_ranks_rows_by_their_totals_and_leaves_out_the_unknown(sales):
    view = sales.view("units").rows("customer.id").columns("time.year").top(2)
    assert [(row[0], *row[2:]) for row in rows(view)] == [(2, 2023, 5), (3, 2024, 3), (3, 2025, 2)]
    assert view.result().notes == ("top 2 leaves out the unknown member",)


def test_having_hides_rows_and_leaves_the_totals_whole(sales):
    view = sales.view("units").rows("product.item").having("revenue > ?", 90).totals()
    assert [row[:3] for row in rows(view)] == [
        ("Kitchen", "Kettle", 1),
        ("Kitchen", None, 1),
        (None, None, 18),
    ]
    assert view.result().notes == ("totals include the rows that are not shown",)


def test_pandas_frames_can_be_computed_with(sales):
    frame = sales.view("revenue").rows("customer.id").to_pandas()
    assert [str(each) for each in frame.dtypes[["customer.id", "revenue"]]] == ["Int64", "float64"]
    assert frame["revenue"].sum() == 245


def test_pivot_labels_totals_and_the_unknown_member(sales):
    frame = sales.view("units").rows("product.family").columns("time.year").totals().pivot()
    assert list(frame.columns) == [2023, 2024, 2025, "Total"]
    assert frame["Total"].to_dict() == {"Drink": 15, "Kitchen": 1, "(unknown)": 2, "Total": 18}
    assert frame[2024].isna().tolist() == [False, True, True, False]


def test_a_plot_runs_time_along_lines_and_leaves_totals_out(sales):
    figure = sales.view("units").rows("product.family").columns("time.year").totals().plot()
    assert [(each.type, each.name, each.y) for each in figure.data] == [
        ("scatter", "Drink", (7, 8, None)),
        ("scatter", "Kitchen", (1, None, None)),
        ("scatter", "(unknown)", (None, None, 2)),
    ]
    assert sales.view("units").rows("region.city").plot().data[0].x[1] == "IL / Springfield"


def test_a_view_shows_itself(sales):
    view = sales.view("revenue").rows("customer.id")
    assert "First Co (1)" in repr(view)
    assert "&lt;b&gt;Third&lt;/b&gt; (3)" in view._repr_html_()


def test_threads_share_a_connection(sales):
    view = sales.view("price", "median(quantity)").rows("product.item").totals().sort("-price")
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(rows, [view, view.top(1), sales.view("units")] * 8))
    assert answers == answers[:3] * 8


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda view: view.rows("product.famly"), "Did you mean 'product.family'?"),
        (lambda view: view.rows("product"), "name one of product.family, product.item"),
        (lambda view: view.rows("revenue"), "'revenue' is a measure"),
        (lambda view: view.rows(7), "expected a name"),
        (lambda view: view.measures("UNITS"), "two columns named 'units'"),
        (lambda view: view.sort("unts"), "Did you mean 'units'?"),
        (lambda view: view.sort("time.year"), "not in the rows or columns"),
        (lambda view: view.having("units"), "having needs a test"),
        (lambda view: view.top(3), "top needs a level"),
        (lambda view: view.top(0), "at least 1"),
    ],
)
def test_a_bad_view_is_refused_with_its_cause(sales, change, message):
    with pytest.raises(StarcubeError) as error:
        change(sales.view("units")).to_arrow()
    assert message in str(error.value)


def test_a_closed_connection_says_so(warehouse):
    with starcube.connect(warehouse) as shop:
        view = shop.cube("sales").view("units")
    with pytest.raises(StarcubeError, match="is closed"):
        view.to_arrow()


def test_dates_that_python_cannot_hold_are_still_shown(build):
    with duckdb.connect() as connection:
        facts = connection.sql(
            "SELECT unnest(['2024-01-01', 'infinity'])::DATE AS d"
        ).to_arrow_table()
    cubes = {"c": {"table": "t", "dimensions": {"x": None}, "measures": {"n": "count(*)"}}}
    view = build({"t": facts}, {"x": {"levels": {"d": "d"}}}, cubes).cube().view().rows("x.d")
    assert list(view.pivot().index) == list(view.to_pandas()["x.d"]) == ["2024-01-01", "infinity"]
