"""A view as plain data: names and formulas as the user wrote them."""

from typing import Any, NamedTuple


class ViewSpec(NamedTuple):
    cube: str | None = None
    """None leaves it to the names: the one cube that has them all."""
    measures: tuple[str, ...] = ()
    rows: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()
    having: tuple[str, ...] = ()
    top: int | None = None
    totals: bool = False
    sort: tuple[str, ...] = ()

    def to_data(self) -> dict[str, Any]:
        return {k: v for k, v in self._asdict().items() if v != self._field_defaults[k]}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "ViewSpec":
        fields: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in data.items()
        }
        return cls(**fields)
