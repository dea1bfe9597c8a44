"""Changing views, saving them, and using their answers further."""

import duckdb
import pandas as pd
import pytest

import starcube
from starcube import StarcubeError, select
from tests.helpers import rows


def test_drilling_down_and_rolling_up(sales):
    view = sales.view("units").rows("region.state").columns("time.year")
    assert view.drill_down("time.year").spec.columns == ("time.quarter",)
    assert view.drill_down("region.state").roll_up("region.city").spec == view.spec
    assert view.roll_up("time.year").spec.columns == ()
    opened = view.roll_up("time.year").drill_down("region.state", "MO")
    assert [row[:3] for row in rows(opened)] == [
        ("IL", None, 11),
        ("MO", None, 5),
        ("MO", "Springfield", 5),
        (None, None, 2),
    ]
    assert rows(opened.roll_up("region.state", "MO")) == rows(view.roll_up("time.year"))
    with pytest.raises(StarcubeError, match="the finest level"):
        view.drill_down("region.state").drill_down("region.city")


def test_rotating_and_moving(sales):
    view = sales.view("units", "revenue").rows("region.state").columns("time.year")
    assert (
        view.rotate()
        .pivot()["IL"]["units"]
        .equals(view.pivot().xs("units", axis=1, level=1).loc["IL"].rename("units"))
    )
    assert view.move("time.month", "rows", 0).spec.rows == ("time.year", "region.state")
    assert view.move("measures", "rows").pivot().loc[("IL", "units"), 2024] == 8
    assert view.move("measures", "columns", 0).pivot().loc["IL", ("units", 2024)] == 8


def test_each_page_has_its_own_grid_totals_and_top(sales):
    view = (
        sales.view("units", "share(units)").pages("time.year").rows("region.state").top(1).totals()
    )
    assert rows(view)[:4] == [
        (2023, "MO", 5, 5 / 8, ""),
        (2023, None, 8, 1, "region.state"),
        (2024, "IL", 8, 1, ""),
        (2024, None, 8, 1, "region.state"),
    ]
    assert [line for line in repr(view).splitlines() if line.startswith("time")] == [
        "time.year: 2023",
        "time.year: 2024",
    ]


@pytest.mark.parametrize(
    "edge",
    [
        "region.city",
        select("region.state").expand("IL").calculated("any", "IL", "MO"),
        select("region.city").top(1, others=True),
    ],
    ids=str,
)
def test_the_facts_under_every_cell_add_up_to_it(sales, edge):
    view = sales.view("units").rows(edge).columns("time.year").where("quantity <> 4").totals()
    for cell in view.to_arrow().to_pylist():
        assert sum(view.drill_through(cell)["quantity"].to_pylist()) == cell["units"], cell


def test_drill_through_obeys_the_policy_and_a_limit(shop):
    view = shop.restrict("region.state = 'MO'").cube("sales").view("units")
    assert view.drill_through()["order_id"].to_pylist() == [2, 3]
    assert view.drill_through({"product.family": "Kitchen"}, limit=1)["price"].to_pylist() == [100]


def test_cursors_see_only_committed_changes(sales):
    live = sales.view("units").rows("time.year").live()
    with live.begin() as outer:
        outer.view = outer.view.where("time.year > 2023")
        inner = outer.begin()
        inner.view = inner.view.where("false")
        with pytest.raises(StarcubeError, match="a transaction is open"):
            outer.commit()
        inner.rollback()
        with outer.begin() as inner:
            inner.view = inner.view.totals()
        assert len(live.cursor()) == 3
        assert live.view.spec.filters == ()
    assert [row[1] for row in rows(live.view)] == [8, 2, 10]
    with pytest.raises(StarcubeError, match="has ended"):
        outer.view = live.view


def test_a_transaction_that_fails_or_is_unsound_changes_nothing(sales):
    live = sales.view("units").live()
    with pytest.raises(ZeroDivisionError), live.begin() as change:
        change.view = change.view.where("false").top(1 // 0)
    with pytest.raises(StarcubeError, match="no level"), live.begin() as change:
        change.view = change.view.rows("no.such")
    assert rows(live.view) == [(18,)]


def test_a_view_survives_json(shop):
    view = (
        shop.cube("sales")
        .view("units", x="share(units)")
        .rows(select("region.city", ("IL", "Chicago")).siblings())
    )
    view = view.pages("time.year").where("product.item <> ?", "it's").sort("-x").totals().top(3)
    assert rows(shop.view(view.to_json())) == rows(view)
    with pytest.raises(StarcubeError, match="a view's rows cannot be 7"):
        shop.view('{"rows": 7}')


def test_saving_a_view_keeps_aggregates_and_tokens_and_a_load_keeps_it(loaded, files):
    with starcube.connect(loaded) as shop:
        view = shop.cube("sales").view("units").rows("order.id")
        token = view.cursor(page_size=5).token
        view.save("By order")
        assert "the star" not in view.explain()
        assert next(shop.resume(token).pages()).num_rows == 5
        starcube.load(loaded, files / "model.yml")
        assert rows(shop.view("by order")) == rows(view)
        assert rows(shop.restrict("order.id = 8").view("By order")) == [(8, 2)]
        shop.delete_view("by order")
        assert shop.views == {}


def test_views_are_relations(sales):
    units = sales.view("units").rows("product.family")
    revenue = sales.view("revenue").rows("product.family").relation()
    joined = units.relation().set_alias("a").join(revenue.set_alias("b"), '"product.family"')
    assert joined.filter("units > 0").aggregate("sum(revenue) / sum(units)").fetchall() == [
        (230.5 / 16,)
    ]
    with duckdb.connect() as connection:
        assert connection.sql("SELECT sum(units) FROM units").fetchall() == [(18,)]


def test_browsing(shop):
    sales = shop.cube("sales")
    region = sales.dimensions["region"]
    assert [(each.name, each.sql) for each in region.hierarchies["main"]] == [
        ("region.state", "state"),
        ("region.city", "city"),
    ]
    assert (region.table, region.key, region.fact_key) == ("stores", ("store_id",), ("store_id",))
    assert list(sales.dimensions["time"].hierarchies) == ["calendar", "iso"]
    assert sales.measures["gross"].sql == "revenue + refunds"
    assert shop.model.tables["stock"] == "stock.csv"
    (member,) = sales.members("region.city", search="CHIC")
    assert (member.parent.value, member.parent.parent, member.children) == ("IL", None, [])
    assert member in member.parent.children
    assert sales.members("customer.id", search="first")[0].caption == "First Co"
    assert rows(sales.view("units").rows(select("region.city", member))) == [("IL", "Chicago", 8)]


def test_a_model_from_data_frames_is_written_back_as_yaml(files):
    model = starcube.Model.from_yaml(files / "model.yml")
    model.tables["stock"] = pd.DataFrame({"product_id": [10, 11], "on_hand": [1, 2]}).set_index(
        "product_id"
    )
    model.cubes["stock"]["measures"]["twice"] = "2 * on_hand"
    starcube.load(files / "a.duckdb", model)
    (files / "copy").mkdir()
    model.to_yaml(files / "copy" / "model.yml")
    starcube.load(files / "b.duckdb", files / "copy" / "model.yml")
    for name in "a.duckdb", "b.duckdb":
        with starcube.connect(files / name) as shop:
            assert rows(shop.cube("sales").view("units", "stock.twice")) == [(18, 6)]
    with starcube.connect(files / "a.duckdb") as shop:
        assert shop.model.tables["stock"]["on_hand"].to_pylist() == [1, 2]


def test_after_an_edit_of_the_model_no_old_cell_is_served(loaded, files):
    with starcube.connect(loaded) as shop:
        view = shop.cube("sales").view("units", "prior(units, time.year)").rows("time.year")
        assert rows(view)[1] == (2024, 8, 8)
        token = view.cursor().token
        model = starcube.Model.from_yaml(files / "model.yml")
        model.cubes["sales"]["measures"]["units"] = "sum(10 * quantity)"
        model.cubes["sales"]["dimensions"]["time"] = "sold_at + INTERVAL 1 YEAR"
        starcube.load(loaded, model)
        assert rows(view)[:2] == [(2024, 80, None), (2025, 80, 80)]
        with pytest.raises(StarcubeError, match="has changed"):
            shop.resume(token)
