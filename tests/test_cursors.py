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
