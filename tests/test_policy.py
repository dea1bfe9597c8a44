import pytest

import starcube
from starcube import StarcubeError
from tests.helpers import rows


@pytest.fixture
def missouri(shop):
    return shop.restrict("region.state = ?", "MO")


def test_totals_and_members_hold_only_what_the_policy_allows(missouri):
    assert rows(
        missouri.cube("sales").view("units", "customers").rows("region.state").totals()
    ) == [
        ("MO", 5, 1, ""),
        (None, 5, 1, "region.state"),
    ]


def test_no_filter_widens_it(missouri):
    view = missouri.cube("sales").view("units")
    assert rows(view.where("region.state = 'IL' OR true")) == [(5,)]
    assert rows(view.where("region.state = 'IL'")) == [(None,)]


def test_prior_does_not_shift_it(shop):
    view = shop.restrict("time.year >= 2024").cube("sales").view("units", "prior(units, time.year)")
    assert rows(view.rows("time.year")) == [(2024, 8, None), (2025, 2, 8)]


def test_policies_add_up(warehouse):
    with starcube.connect(warehouse, policy="region.state = 'IL'") as shop:
        assert rows(shop.restrict("time.year = 2023").cube("sales").view("units")) == [(3,)]


def test_a_cube_that_cannot_apply_it_cannot_be_read(missouri):
    with pytest.raises(StarcubeError, match="the row policy"):
        missouri.cube("sales").view("stock.on_hand").to_arrow()


def test_an_error_quotes_no_hidden_value(missouri):
    view = missouri.cube("sales").view("units")
    only_hidden = "CASE WHEN region.state = 'IL' THEN CAST(region.city AS INT) ELSE 1 END"
    assert rows(view.where(f"{only_hidden} = 1")) == [(5,)]
    assert rows(missouri.cube("sales").view(f"stddev({only_hidden})")) == [(0,)]
    with pytest.raises(StarcubeError, match="'MO'"):
        view.where("CAST(region.state AS INT) = 1").to_arrow()


def test_a_description_counts_through_it(missouri):
    entries = {(each.kind, each.name): each for each in missouri.describe("sales")}
    assert entries["cube", "sales"].size == 2
    assert entries["level", "region.state"].description == "MO"
    assert {each.kind for each in missouri.describe()} == {"cube", "measure", "level", "attribute"}


def test_a_cursor_is_resumed_under_the_policy_of_who_resumes_it(shop, missouri):
    cursor = shop.cube("sales").view("units").rows("order.id").cursor(page_size=1)
    next(cursor.pages())
    assert [page.to_pylist() for page in missouri.resume(cursor.token).pages()] == [
        [{"order.id": 3, "units": 1}]
    ]
