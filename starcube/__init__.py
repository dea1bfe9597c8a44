"""Starcube: a star schema in DuckDB, and cube queries over it with the right totals.

with starcube.connect("shop.duckdb") as shop:
    print(shop.cube("sales").view("revenue").rows("product.family").totals())
"""

from cube.views.view import View
from starcube.building import load, tune
from starcube.connection import Connection, Cube, connect
from warehouse.errors import StarcubeError

__version__ = "0.1.0"

__all__ = ["Connection", "Cube", "StarcubeError", "View", "connect", "load", "tune"]
