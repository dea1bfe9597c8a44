import pytest

from starcube import StarcubeError, select
from tests.helpers import rows

STATES, CITIES, ITEMS = select("region.state"), select("region.city"), select("product.item")
IL, CHICAGO = select("region.state", "IL"), select("region.city", "Chicago")


def names(sales, selection):
    return [" ".join(map(str, each.path)) for each in sales.members(selection)]


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        (STATES, ["IL", "MO", "None"]),
        (select("region.state", "MO", None, "IL"), ["MO", "None", "IL"]),
        (select("region.city", "Springfield"), ["IL Springfield", "MO Springfield"]),
        (select("region.city", ("MO", "Springfield")), ["MO Springfield"]),
        (select("customer.id", "First Co", "2"), ["1", "2"]),
        (select("customer.id").where("customer.card = ?", "gold"), ["1", "3"]),
        (STATES.where("region.city = 'Chicago'"), ["IL"]),
        (ITEMS.having("units > 2"), ["Drink Coffee", "Drink Tea"]),
        (ITEMS.having("units > 2", where="time.year = 2023"), ["Drink Tea"]),
        (ITEMS.top(2), ["Drink Tea", "Drink Coffee"]),
        (ITEMS.top(1, by="revenue"), ["Kitchen Kettle"]),
        (ITEMS.bottom(2), ["Kitchen Kettle", "Drink Coffee"]),
        (ITEMS.ends(1), ["Drink Tea", "Kitchen Kettle"]),
        (ITEMS.top(percent=75), ["Drink Tea"]),
        (ITEMS.top(percent=76), ["Drink Tea", "Drink Coffee"]),
        (ITEMS.top(1, within="product.family"), ["Drink Tea", "Kitchen Kettle"]),
        (IL.children(), ["IL Chicago", "IL Springfield"]),
        (
            select("time.quarter", "2023-Q2").descendants().having("units > 0"),
            ["2023 2023-Q2 2023-04", "2023 2023-Q2 2023-04 2023-04-30"],
        ),
        (CHICAGO.parent(), ["IL"]),
        (select("time.month", "2024-02").ancestors(), ["2024", "2024 2024-Q1"]),
        (CHICAGO.siblings(), ["IL Chicago", "IL Springfield"]),
        (CHICAGO.roots(), ["IL"]),
        (IL.leaves(), ["IL Chicago", "IL Springfield"]),
        (
            select("time.year", 2025).level("time.month"),
            ["2025 2025-Q1 2025-01", "2025 2025-Q1 2025-02"],
        ),
        (CITIES.level("region.state"), ["IL", "MO", "None"]),
        (IL.append(CHICAGO).append(IL), ["IL", "IL Chicago"]),
        (IL.prepend(CHICAGO), ["IL Chicago", "IL"]),
        (CITIES.intersect(IL.children()).subtract(CHICAGO), ["IL Springfield"]),
        (STATES.expand("MO"), ["IL", "MO", "MO Springfield", "None"]),
        (IL.expand().collapse("IL"), ["IL"]),
        (
            CHICAGO.append(select("region.state", "MO", "IL")).sort("hierarchy"),
            ["IL", "IL Chicago", "MO"],
        ),
        (
            select("region.state", "IL", "MO").expand().sort("hierarchy", "units"),
            ["MO", "MO Springfield", "IL", "IL Springfield", "IL Chicago"],
        ),
        (select("customer.id").sort("-customer.card", "-revenue"), ["2", "3", "1", "None"]),
        (
            ITEMS.sort("-units"),
            ["Drink Tea", "Drink Coffee", "None None", "Kitchen Kettle", "Kitchen Toaster"],
        ),
    ],
    ids=str,
)
def test_steps(sales, selection, expected):
    assert names(sales, selection) == expected


def test_others_holds_the_rest_and_the_unknown_member(sales):
    view = sales.view("units", "customers").rows(ITEMS.top(1, others=True)).totals()
    assert rows(view) == [
        ("Drink", "Tea", 12, 2, ""),
        ("(others)", "(others)", 6, 3, ""),
        (None, None, 18, 3, "product.family product.item"),
    ]
    assert view.result().notes == ("top leaves the unknown member unranked",)


def test_a_calculated_member_and_the_total_count_each_fact_once(sales):
    years = select("time.year", 2023, 2024).calculated("both", 2023, 2024)
    assert [row[:3] for row in rows(sales.view("units", "customers").rows(years).totals())] == [
        ("2023", 8, 2),
        ("2024", 8, 2),
        ("both", 16, 3),
        (None, 16, 3),
    ]


def test_an_asymmetric_edge_marks_its_coarser_members(sales):
    edge = select("time.year", 2023).children().append(select("time.year", 2024))
    assert rows(sales.view("units", "prior(units, time.quarter)").columns(edge)) == [
        (2023, "2023-Q1", 7, None, ""),
        (2023, "2023-Q2", 1, 7, ""),
        (2023, "2023-Q3", None, 1, ""),
        (2024, None, 8, 8, "time.quarter"),
    ]


def test_a_measure_step_follows_the_view_s_filters_unless_it_has_a_context(sales):
    view = sales.view("units").where("time.year = 2023")
    assert rows(view.rows(STATES.top(1))) == [("MO", 5)]
    assert rows(view.rows(STATES.top(1, where="true"))) == [("IL", 3)]


def test_empty_members_and_calendar_gaps_can_be_shown(sales):
    view = sales.view("units").show_empty()
    assert ("Kitchen", "Toaster", None) in rows(view.rows("product.item"))
    months = rows(view.rows("time.month").where("time.year = 2024"))
    assert [row[-1] for row in months] == [None, 4, 5, -1] + [None] * 8
    assert len(rows(view.rows("time.hour").columns(select("region.state", "IL", "MO")))) == 48


def test_a_cross_join_past_the_limit_is_refused(large_demo):
    with pytest.raises(
        StarcubeError, match="8,000 x 144 x 1,096 cells, over the limit of 10,000,000"
    ):
        large_demo.view("units").rows(
            "customer.id", "product.item", "time.day"
        ).show_empty().to_arrow()


def test_a_policy_hides_members_from_selections(shop):
    sales = shop.restrict("region.state = 'MO'").cube("sales")
    assert names(sales, ITEMS) == ["Drink Tea", "Kitchen Kettle"]
    assert len(rows(sales.view("units").rows("product.item").show_empty())) == 2
    with pytest.raises(StarcubeError, match=r"no member 'Chicago'\. Choose from: Springfield"):
        sales.members(CHICAGO)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("select('region.state', 'IK')", "no member 'IK'"),
        ("select('region.stat')", "Did you mean 'region.state'?"),
        ("select('region.state').childs()", "no step 'childs'. Did you mean 'children'?"),
        ("select('region.state').top()", "top takes a count"),
        ("select('region.state').top(2, bi='x')", "no option 'bi'"),
        ("select('region.state').children(1)", "takes 1 positional argument"),
        ("select('region.state'", "cannot read"),
        ("select(__import__('os').getcwd())", "cannot read"),
        (
            "select('region.state').append(select('time.year'))",
            "no level 'time.year' in this hierarchy",
        ),
        ("select('region.state').where('time.year = 1')", "only its own dimension"),
        ("select('region.state').having('units')", "having needs a test"),
    ],
)
def test_a_bad_selection_is_refused_with_its_cause(sales, text, message):
    with pytest.raises(StarcubeError) as error:
        sales.view("units").rows(text).to_arrow()
    assert message in str(error.value)


def test_a_share_is_of_all_members_and_not_only_those_selected(sales):
    view = sales.view("share(units)", "share(units, product.family)", "rank(units, product.family)")
    assert [
        row[1:5] for row in rows(view.rows(ITEMS.top(1, within="product.family")).totals())
    ] == [
        ("Tea", 12 / 18, 12 / 15, 1),
        ("Kettle", 1 / 18, 1, 1),
        (None, 13 / 18, 13 / 16, 1),
    ]


def test_members_that_overlap_are_not_ranked_or_added_together(sales):
    edge = select("region.state", "IL", "MO").calculated("both", "IL", "MO").expand("IL")
    found = [row[2:4] for row in rows(sales.view("running(units)", "rank(units)").rows(edge))]
    assert found == [(11, 1), (8, 1), (11, 2), (16, 2), (16, 1)]
    with pytest.raises(StarcubeError, match="do not overlap"):
        sales.members(IL.expand().top(1, others=True))
