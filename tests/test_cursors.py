import pyarrow as pa
import pytest

import starcube
from starcube import StarcubeError


def test_pages_with_many_ties_hold_each_row_once(sales):
    view = sales.view("count(*)").rows("order.id").totals().sort("-count(*)")
    pages = list(view.cursor(page_size=4).pages())
    assert [page.num_rows for page in pages] == [4, 4, 1]
    assert pa.concat_tables(pages).equals(view.to_arrow())


def test_an_empty_answer_has_no_pages(sales):
    cursor = sales.view("units").rows("order.id").where("false").cursor()
    assert (list(cursor.pages()), cursor.token) == ([], None)


def test_a_cursor_finishes_on_its_snapshot_and_its_token_is_then_refused(loaded, files):
    with starcube.connect(loaded) as shop:
        view = shop.cube("sales").view("units").rows("order.id")
        cursor = view.cursor(page_size=5)
        pages = cursor.pages()
        next(pages)
        token = cursor.token
        (files / "sales.csv").write_text(
            "".join((files / "sales.csv").read_text().splitlines(True)[:2])
        )
        starcube.load(loaded, files / "model.yml")
        assert view.to_arrow().num_rows == 1
        assert next(pages)["order.id"].to_pylist() == [6, 7, 8]
        with pytest.raises(StarcubeError, match="has changed since this cursor began"):
            shop.resume(token)


def test_a_token_outlives_its_spool(loaded):
    with starcube.connect(loaded) as shop:
        cursor = shop.cube("sales").view("units").rows("order.id").cursor(page_size=7)
        next(cursor.pages())
    (spool,) = loaded.parent.glob("*.cache/*.spool")
    spool.unlink()
    with starcube.connect(loaded) as shop:
        assert next(shop.resume(cursor.token).pages())["order.id"].to_pylist() == [8]


@pytest.mark.parametrize("token", ["", "abc", "eJyLjgUAARUAuQ", "é"])
def test_a_damaged_token_is_refused(shop, token):
    with pytest.raises(StarcubeError, match="not a cursor token"):
        shop.resume(token)


@pytest.fixture
def cursor(sales):
    view = sales.view("units").pages("product.family").rows("region.city").columns("time.year")
    return view.totals().cursor(page_size=2)


def test_edge_cursors_cross_at_every_cell_of_every_page(cursor):
    seen = []
    for page in cursor.page_edge:
        for row in cursor.row_edge:
            for column in cursor.column_edge:
                if (units := cursor.cell["units"]) is not None:
                    seen.append([*page.values(), *row.values(), *column.values(), units])
    tidy = pa.concat_tables(cursor.pages()).to_pylist()
    assert seen == [
        [x for n, x in row.items() if n not in f"total_over {row['total_over']}".split()]
        for row in tidy
    ]


def test_an_edge_cursor_moves_within_its_extent(cursor):
    edge = cursor.row_edge
    assert (edge.extent, edge.position, edge.previous()) == (6, 0, False)
    assert (edge.last(), edge.next(), edge.position, edge.members) == (True, False, 5, {})
    assert (edge.relative(-2), edge.members) == (
        True,
        {"region.state": "MO", "region.city": "Springfield"},
    )
    cursor.column_edge.move_to(1)
    assert cursor.cell == {"units": None}
    cursor.page_edge.next()
    assert (edge.extent, edge.position, cursor.column_edge.extent, cursor.cell) == (
        3,
        0,
        2,
        {"units": 1},
    )


def test_a_dimension_cursor_walks_siblings_and_knows_their_spans(cursor):
    state, city = map(cursor.row_edge.dimension, ["region.state", "region.city"])
    assert (state.extent, state.span, city.extent, city.member) == (3, range(3), 3, "Chicago")
    assert (city.last(), city.is_total, city.next(), state.member) == (True, True, False, "IL")
    assert (state.next(), cursor.row_edge.position, city.position, city.parent_span) == (
        True,
        3,
        0,
        range(3, 5),
    )
