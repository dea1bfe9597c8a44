"""Formulas that read other cells, and the faults that other engines have in them."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from starcube import StarcubeError
from tests.helpers import rows


@pytest.fixture
def daily(build):
    """A cube from tuples of a day, an item and a number."""

    def cube(facts, calendar=True):
        days, items, numbers = zip(*facts, strict=True)
        days = [date.fromisoformat(each) if isinstance(each, str) else each for each in days]
        measures = {"n": "sum(x)", "items": "count(distinct item)", "mean": "n / count(*)"}
        links = {"time": "day", "product": None}
        return build(
            {"facts": {"day": days, "item": items, "x": numbers}},
            {"time": {"calendar": calendar}, "product": {"levels": {"item": "item"}}},
            {"c": {"table": "facts", "dimensions": links, "measures": measures}},
        ).cube()

    return cube


def values(view):
    """Those of the first measure."""
    result = view.result()
    return result.cells[next(iter(result.shape.measures))].to_pylist()


def test_the_day_before_4_october_is_empty(daily):
    view = daily([("2024-10-02", "a", 1), ("2024-10-04", "a", 2)]).view("n", "prior(n, time.day)")
    assert [(row[3].day, *row[4:]) for row in rows(view.rows("time.day"))] == [
        (2, 1, None),
        (3, None, 1),
        (4, 2, None),
    ]


def test_a_member_sold_only_last_year_is_in_a_year_on_year_view(daily):
    cube = daily([("2023-01-01", "old", 5), ("2024-12-31", "new", 7)])
    view = cube.view("n", "growth(n, time.year)").rows("product.item").where("time.year = 2024")
    assert rows(view) == [("new", 7, None), ("old", None, -1)]


def test_growth_compares_like_for_like_and_incomplete_periods_are_marked(daily):
    first, last = date(2023, 1, 11), date(2024, 3, 10)
    cube = daily(
        [(first + timedelta(n), "a", 2 if n >= 355 else 1) for n in range((last - first).days + 1)]
    )
    view = cube.view("n / prior(n, time.year)", "growth(n, time.year)").rows("time.month")
    result = view.where("time.quarter = '2024-Q1'").result()
    assert [list(row.values())[3:] for row in result.tidy().to_pylist()] == [
        [62 / 21, 1],
        [58 / 28, pytest.approx(58 / 28 - 1)],
        [20 / 31, 1],
    ]
    assert result.incomplete == {("time.month", "2024-01"), ("time.month", "2024-03")}
    assert "runs from 2023-01-11 to 2024-03-10" in result.notes[0]
    assert "2024-03*" in repr(view)


def test_windows_count_each_value_once_and_keep_ratios_right(daily):
    cube = daily(
        [
            ("2024-01-05", "a", 1),
            ("2024-02-05", "a", 2),
            ("2024-02-06", "b", 6),
            ("2024-04-05", "c", 3),
        ]
    )
    view = cube.view(
        "to_date(items, time.year)", "moving(items, 2)", "moving(mean, 2)", "moving_avg(n, 3)"
    )
    assert [row[2:-1] for row in rows(view.rows("time.month").totals())] == [
        ("2024-01", 1, 1, 1, 1),
        ("2024-02", 2, 2, 3, 4.5),
        ("2024-03", 2, 2, 4, 4.5),
        (None, 2, 2, 3, 9),
        ("2024-04", 3, 1, 3, 5.5),
        (None, 3, 3, 3, 6),
        (None, 3, 3, 3, 12),
        (None, 3, 3, 3, 12),
    ]


def test_a_filter_gives_a_window_its_end_and_its_period(daily):
    cube = daily([(f"2024-{month:02}-01", "a", month) for month in range(1, 13)])
    view = cube.view("to_date(n, time.year)", "moving(n, 2)", "moving(n, 2, time.quarter)")
    assert rows(view.where("time.month = '2024-05'")) == [(15, 9, 15)]
    assert values(cube.view("to_date(n, time.year)").rows("time.month_of_year"))[:3] == [1, 3, 6]


def test_closing_stock_is_summed_over_products_and_never_over_time(daily):
    counts = [
        ("2024-01-31", "a", 10),
        ("2024-01-31", "b", 5),
        ("2024-03-15", "b", 4),
        ("2024-03-28", "a", 7),
    ]
    cube = daily([*counts, ("2024-03-28", "c", 1), ("2024-04-30", "a", 2)])
    view = cube.view("opening(n)", "closing(n)", "closing(n, product.item)")
    assert [row[1:] for row in rows(view.rows("time.quarter"))] == [
        ("2024-Q1", 15, 8, 12),
        ("2024-Q2", 2, 2, 2),
    ]
    assert rows(view) == [(15, 2, 7)]
    assert rows(view.rows("product.item").where("time.quarter = '2024-Q1'"))[1] == ("b", 5, None, 4)
    assert values(
        cube.view("prior(closing(n), time.quarter)").where("time.quarter = '2024-Q2'")
    ) == [8]


def test_new_year_s_day_2016_is_in_week_53_of_2015(daily):
    cube = daily([("2016-01-01", "a", 1), ("2015-12-24", "a", 2), ("2016-12-31", "a", 4)])
    assert rows(cube.view("n").rows("time.week"))[1] == (2015, "2015-W53", 1)
    view = cube.view("prior(n, time.year)").rows("time.week").where("time.iso_year = 2016").totals()
    assert [row[1:3] for row in rows(view)[:2]] == [("2016-W52", 2), (None, 3)]


def test_a_daylight_saving_day_has_its_23_or_25_hours(daily):
    hours = [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=n) for n in range(8700)]
    cube = daily([(each, "a", 1) for each in hours], {"time_zone": "Europe/London"})
    odd = cube.view("n").rows("time.day").having("n <> 24").where("time.month < '2024-12'")
    assert [row[3:] for row in rows(odd)] == [(date(2024, 3, 31), 23), (date(2024, 10, 27), 25)]


def test_a_fiscal_year_is_named_by_its_end(daily):
    cube = daily(
        [("2024-03-31", "a", 1), ("2024-04-01", "a", 2), ("2024-05-01", "a", 4)],
        {"fiscal_start": 4},
    )
    assert rows(cube.view("to_date(n, time.fiscal_year)").rows("time.fiscal_month")) == [
        (2024, "FY2024-Q4", "FY2024-M12", 1),
        (2025, "FY2025-Q1", "FY2025-M01", 2),
        (2025, "FY2025-Q1", "FY2025-M02", 6),
    ]


def test_a_4_5_4_calendar_has_a_53rd_week_in_some_years(daily):
    """Years start on the Sunday nearest 1 February: 29 January 2023, then 4 February 2024."""
    retail = {"fiscal_start": 2, "weeks": "4-5-4", "week_start": "sunday", "named_by": "start"}
    cube = daily([(date(2023, 1, 28) + timedelta(n), "a", 1) for n in range(373)], retail)
    assert rows(cube.view("n").rows("time.fiscal_year")) == [(2022, 1), (2023, 371), (2024, 1)]
    periods = values(cube.view("n").rows("time.fiscal_period").where("time.fiscal_year = 2023"))
    assert periods == [28, 35, 28] * 3 + [28, 35, 35]
    assert values(
        cube.view("prior(n, time.fiscal_year)").where("time.fiscal_week = 'FY2024-W01'")
    ) == [7]


def test_shares_ranks_and_running_totals(sales):
    view = sales.view(
        "share(units)", "share(units, product.family)", "rank(units)", "running(share(units))"
    )
    assert rows(view.rows("product.item").sort("-units")) == [
        ("Drink", "Tea", 12 / 18, 12 / 15, 1, pytest.approx(12 / 18)),
        ("Drink", "Coffee", 3 / 18, 3 / 15, 2, pytest.approx(15 / 18)),
        (None, None, 2 / 18, 1, None, pytest.approx(17 / 18)),
        ("Kitchen", "Kettle", 1 / 18, 1, 3, pytest.approx(1)),
    ]
    assert view.rows("product.item").result().notes == ("rank leaves out the unknown member",)


def test_ties_share_a_rank_and_each_column_has_its_own(sales):
    view = sales.view("rank(units)").rows("order.id").columns("time.year")
    assert values(view) == [2, 1, 3, 3, 2, 1, 4, 1]
    assert values(sales.view("rank(count(*))").rows("order.id")) == [1] + [2] * 7


def test_a_running_ratio_is_the_ratio_so_far_and_can_be_tested(sales):
    view = sales.view("running(price)", "running(gross)").rows("time.year")
    assert rows(view)[1] == (2024, 230.5 / 16, Decimal("250.5"))
    pareto = (
        sales.view("units").rows("order.id").sort("-units").having("running(share(units)) <= 0.7")
    )
    assert values(pareto) == [5, 4, 3]


def test_a_filter_that_mixes_time_with_more_moves_with_prior(sales):
    predicate = "(time.year, region.state) IN ((2024, 'MO'), (2025, 'IL'))"
    assert rows(sales.view("units", "prior(units, time.year)").where(predicate)) == [(None, 13)]
    with pytest.raises(StarcubeError, match=r"filter on 'time\.year' by itself"):
        sales.view("to_date(units, time.year)").where(predicate).to_arrow()


def test_last_year_s_actuals_reach_a_year_that_only_the_budget_has(build):
    shop = build(
        {
            "actual": {"day": [date(2023, 6, 1), date(2024, 6, 1)], "x": [10, 20]},
            "plan": {"month": ["2024-06", "2025-06"], "x": [25, 30]},
        },
        {"time": {"calendar": True}},
        {
            "sales": {
                "table": "actual",
                "dimensions": {"time": "day"},
                "measures": {"n": "sum(x)"},
            },
            "plan": {
                "table": "plan",
                "dimensions": {"time": {"key": "month", "level": "month"}},
                "measures": {"budget": "sum(x)"},
            },
        },
    )
    view = shop.cube("sales").view("plan.budget - prior(n, time.year)").rows("time.year").totals()
    assert values(view) == [15, 10, 25]
    by_day = shop.cube("plan").view("budget").rows("time.day").where("time.year = 2024").totals()
    assert values(by_day) == [None, 25, 25, 25, 25]
    assert by_day.result().notes == (
        "cube 'plan' has no 'time.day', so its measures are empty there",
    )


def test_time_formulas_are_answered_from_cuboids(large_demo):
    for formula in (
        "growth(revenue, time.year)",
        "moving_avg(margin, 3)",
        "to_date(units, time.year)",
    ):
        explained = large_demo.view(formula).rows("product.family", "time.quarter").explain()
        assert "source: cuboid" in explained
        assert "source: the star" not in explained


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("moving(units)", "write it as moving(m, n [, time.month])"),
        ("moving(units, 0)", "at least 1 period"),
        ("moving(units, 1e9)", "write it as"),
        ("prior(units, time.day, 99999)", "at most 10,000 periods"),
        ("to_date(units, time.yeer)", "Did you mean 'time.year'?"),
        ("share(units, region.state)", "need it in the view"),
        ("running(customers)", "to_date counts distinct values rightly"),
        ("closing(prior(units, time.day), product.item)", "cannot hold another time formula"),
    ],
)
def test_a_bad_formula_is_refused_with_its_cause(sales, formula, message):
    with pytest.raises(StarcubeError) as error:
        sales.view(formula).rows("time.year").to_arrow()
    assert message in str(error.value)


def test_growth_is_like_for_like_over_a_whole_window(daily):
    cube = daily([(date(2022, 12, 1) + timedelta(n), "a", 1) for n in range(410)])
    windows = "moving(n, 3)", "moving_avg(n, 3)", "to_date(n, time.year)", "moving(n, 12)"
    view = cube.view(*(f"growth({each}, time.year)" for each in windows)).rows("time.month")
    result = view.where("time.month >= '2023-12'").result()
    assert [list(row.values())[3:] for row in result.tidy().to_pylist()] == [[0] * 4] * 2
    assert {period for _, period in result.incomplete} == {"2023-12", "2024-01"}
    late_march = cube.view("growth(n, time.month)").where(
        "time.day BETWEEN '2023-03-27' AND '2023-03-31'"
    )
    assert rows(late_march) == [(0,)]


def test_a_window_ends_where_the_filter_does(daily):
    cube = daily([(f"2024-{month:02}-01", "a", 1) for month in range(1, 13)])
    assert values(
        cube.view("moving(n, 2)").rows("time.year").where("time.quarter = '2024-Q2'")
    ) == [6]
