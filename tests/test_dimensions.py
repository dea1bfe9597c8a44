"""Parent-child, ragged and bridged dimensions, coarser grains and computed attributes."""

from datetime import date

import pytest

from starcube import StarcubeError, select
from tests.helpers import rows


def one_cube(links, **measures):
    return {"c": {"table": "facts", "dimensions": links, "measures": measures or {"n": "sum(x)"}}}


@pytest.fixture
def company(build):
    def cube(bosses=(0, 1, 1, 2)):
        staff = {
            "table": "staff",
            "key": "id",
            "parent": "boss",
            "levels": {"id": {"sql": "id", "caption": "name"}},
        }
        tables = {
            "staff": {
                "id": [1, 2, 3, 4],
                "boss": bosses,
                "name": ["Head", "Left", "Right", "Junior"],
            },
            "facts": {"who": [1, 2, 3, 4, 4, 9], "x": [1, 2, 4, 8, 16, 32]},
        }
        return build(tables, {"staff": staff}, one_cube({"staff": "who"}))

    return cube


def test_a_parent_holds_its_own_facts_and_its_descendants(company):
    view = company().cube().view("n").rows("staff.id").totals()
    assert rows(view) == [
        (1, "Head", None, 0, 31, ""),
        (2, "Left", 1, 1, 26, ""),
        (4, "Junior", 2, 2, 24, ""),
        (3, "Right", 1, 1, 4, ""),
        (None, None, None, 0, 32, ""),
        (None, None, None, None, 63, "staff.id"),
    ]
    assert "\n    Junior (4)" in repr(view)
    assert rows(view.measures("share(n, staff.id)"))[2][5] == 24 / 26


def test_a_filter_or_a_policy_on_a_parent_includes_its_descendants(company):
    shop = company()
    assert rows(shop.cube().view("n").where("staff.id.caption = 'Left'")) == [(26,)]
    assert rows(shop.cube().view("n").where("staff.id <> 2")) == [(37,)]
    assert [each.value for each in shop.restrict("staff.id = 2").cube().members("staff.id")] == [
        1,
        2,
        4,
    ]
    assert [x.value for x in shop.cube().members(select("staff.id", 1).leaves())] == [4, 3]
    assert shop.cube().view("n").rows("staff.id").drill_through({"staff.id": 2})[
        "x"
    ].to_pylist() == [2, 8, 16]


def test_a_cycle_of_parents_is_refused(company):
    with pytest.raises(StarcubeError, match="the parents form a cycle: 2 -> 4 -> 2"):
        company(bosses=(None, 4, 1, 2))


def test_a_ragged_hierarchy_skips_the_levels_that_a_member_lacks(build):
    places = {
        "country": ["US", "US", "Israel", "Vatican"],
        "state": ["CA", "US", "", None],
        "city": ["LA", "DC", "Haifa", None],
    }
    levels = {"country": "country", "state": {"ragged": True}, "city": {"ragged": True}}
    cube = build(
        {"facts": places | {"x": [1, 2, 4, 8]}}, {"r": {"levels": levels}}, one_cube({"r": None})
    ).cube()
    assert rows(cube.view("n").rows("r.state"))[:3] == [
        ("Israel", "Israel", 4),
        ("US", "CA", 1),
        ("US", "US", 2),
    ]
    subtotals = [
        row[:2] for row in rows(cube.view("n").rows("r.city").totals()) if row[-1] == "r.city"
    ]
    assert subtotals == [("US", "CA")]
    children = {each.value: [x.value for x in each.children] for each in cube.members("r.country")}
    assert children == {"Israel": ["Haifa"], "US": ["CA", "DC"], "Vatican": []}
    assert cube.members("r.city", search="dc")[0].parent.level == "r.country"


@pytest.fixture
def tagged(build):
    tables = {
        "facts": {"item": [1, 1, 2, 3, None], "x": [1, 2, 4, 8, 16]},
        "pairs": {"item": [1, 1, 1, 2, 2], "tag": [10, 11, 11, 11, 12]},
        "tags": {
            "id": [10, 11, 12],
            "kind": ["diet", "diet", "price"],
            "name": ["vegan", "organic", "sale"],
        },
    }
    tag = {"table": "tags", "key": "id", "levels": {"kind": "kind", "name": "name"}}
    link = {"key": "item", "bridge": {"table": "pairs", "from": "item", "to": "tag"}}
    return build(tables, {"tag": tag}, one_cube({"tag": link}, n="sum(x)", middle="median(x)"))


def test_a_bridge_counts_a_fact_once_in_every_cell(tagged):
    assert [row[:4] for row in rows(tagged.cube().view().rows("tag.name").totals())] == [
        ("diet", "organic", 7, 2),
        ("diet", "vegan", 3, 1.5),
        ("diet", None, 7, 2),
        ("price", "sale", 4, 4),
        ("price", None, 4, 4),
        (None, None, 24, 12),
        (None, None, 24, 12),
        (None, None, 31, 4),
    ]


def test_a_filter_through_a_bridge_keeps_the_facts_that_have_such_a_member(tagged):
    view = tagged.cube().view("n")
    assert rows(view.where("tag.kind = 'diet'")) == [(7,)]
    assert rows(view.where("tag.name <> 'vegan'")) == [(28,)]
    assert rows(view.where("tag.name = 'organic' AND tag.name = 'sale'")) == [(4,)]
    assert rows(view.where("tag.name IS NULL")) == [(24,)]
    assert rows(tagged.restrict("tag.name = 'sale'").cube().view("n").rows("tag.name")) == [
        ("price", "sale", 4)
    ]
    both = select("tag.name", "vegan").calculated("either", "vegan", "organic")
    assert [row[2] for row in rows(view.rows(both).totals())] == [3, 7, 7]


def test_facts_may_sit_at_a_level_of_a_table_dimension(build):
    shops = {
        "id": [1, 2, 3],
        "country": ["US", "US", "AU"],
        "state": ["WA", "WA", "WA"],
        "city": ["A", "B", "C"],
    }
    region = {
        "table": "shops",
        "key": "id",
        "levels": {"country": "country", "state": "state", "city": "city"},
    }
    tables = {
        "shops": shops,
        "facts": {"country": ["US", "AU"], "state": ["WA", "WA"], "x": [5, 7]},
    }
    shop = build(
        tables,
        {"region": region},
        one_cube({"region": {"key": ["country", "state"], "level": "state"}}),
    )
    assert rows(shop.cube().view("n").rows("region.state")) == [("AU", "WA", 7), ("US", "WA", 5)]
    with pytest.raises(StarcubeError, match="the key state repeats"):
        build(tables, {"region": region}, one_cube({"region": {"key": "state", "level": "state"}}))


def test_a_composite_key_joins_on_all_its_columns(build):
    tables = {
        "items": {"a": [1, 1], "b": ["x", "y"], "name": ["first", "second"]},
        "facts": {"p": [1, 1, 1], "q": ["y", "y", "z"], "x": [1, 2, 4]},
    }
    item = {"table": "items", "key": ["a", "b"], "levels": {"name": "name"}}
    assert rows(
        build(tables, {"item": item}, one_cube({"item": ["p", "q"]}))
        .cube()
        .view()
        .rows("item.name")
    ) == [("second", 3), (None, 4)]


@pytest.fixture
def buyers(build):
    def connect(spend="n"):
        days = [date(2024, 1, day) for day in (1, 2, 2, 3, 3)]
        facts = {
            "who": [1, 1, 2, 3, None],
            "day": days,
            "x": [60, 40, 99, 1000, 5],
            "name": ["A", "B", "C", "D", None],
        }
        attributes = {
            "first": {"measure": "min(day)"},
            "spend": {"measure": spend, "bands": [100, 1000]},
        }
        customer = {"levels": {"id": {"sql": "who", "caption": "name"}}, "attributes": attributes}
        new = "sum(x) FILTER (WHERE time.day = customer.first)"
        cubes = one_cube({"customer": None, "time": "day"}, n="sum(x)", new=new)
        return build({"facts": facts}, {"customer": customer, "time": {"calendar": True}}, cubes)

    return connect


def test_attributes_are_computed_for_each_member_from_all_its_facts(buyers):
    cube = buyers().cube()
    assert rows(cube.view("n").rows("customer.spend")) == [
        ("under 100", 99),
        ("100 to 1000", 100),
        ("1000 and over", 1000),
        (None, 5),
    ]
    assert rows(cube.view("n", "new").where("time.day = '2024-01-02'")) == [(139, 99)]


def test_under_a_policy_nothing_is_drawn_from_hidden_facts(buyers):
    view = buyers().restrict("time.day = '2024-01-02'").cube().view("n", "new")
    assert rows(view.rows("customer.id", "customer.spend"))[0] == (1, "B", "under 100", 40, 40)
    assert rows(view.where("customer.id.caption = 'A'")) == [(None, None)]


def test_an_attribute_cannot_be_computed_from_itself(buyers):
    with pytest.raises(StarcubeError, match=r"'customer\.spend' is computed from itself"):
        buyers("count(*) FILTER (WHERE customer.spend IS NULL)")


def test_no_error_quotes_a_member_that_the_policy_hides(company):
    view = company().restrict("x = 4").cube().view("n")
    assert rows(view.where("staff.id.caption::INT = 1 OR staff.id = 3")) == [(4,)]
    assert rows(view.rows(select("staff.id").where("staff.id.caption::INT = 1"))) == []
