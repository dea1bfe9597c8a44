"""Resolving what a view puts on its pages, rows and columns."""

from collections.abc import Sequence

from cube.members.selection import Selection, is_selection, parse_selection, select
from cube.members.selector import position_field
from cube.star.fields import Field
from cube.star.star import Star
from cube.views.spec import EDGES, MEASURES, ViewSpec
from warehouse.errors import StarcubeError, find_name, unknown_name

MOST_FIELDS = 30


class Edges:
    """Each named field comes after those of its ancestors that are not yet in the view."""

    def __init__(self, spec: ViewSpec, stars: Sequence[Star]) -> None:
        self._stars = stars
        self.fields: dict[str, list[Field]] = {edge: [] for edge in EDGES}
        self.selections: dict[str, tuple[Field, Selection]] = {}
        """By the name of the field that holds its positions, each selection and its first level."""
        self.measures_at: tuple[str, int] | None = None
        self.notes: list[str] = []
        self._placed: dict[str, str] = {}
        self._selected: set[str] = set()
        for edge in EDGES:
            for text in getattr(spec, edge):
                self._add(text.strip(), edge)
        if len(self._placed) + len(self._selected) > MOST_FIELDS:
            raise StarcubeError(f"a view may have at most {MOST_FIELDS} levels, ancestors included")

    def _add(self, text: str, edge: str) -> None:
        if text.lower() == MEASURES:
            if self.measures_at:
                raise StarcubeError("the measures can be in only one place")
            self.measures_at = edge, len(self.fields[edge])
            return
        level = field_named(level_name(text), self._stars)
        home = next(star for star in self._stars if level.name in star.fields)
        chosen = is_selection(text) or home.is_parent_child(level)
        hierarchy = {each.name for each in home.hierarchy_of(level)}
        if hierarchy & self._selected or (chosen and hierarchy & self._placed.keys()):
            raise StarcubeError(
                f"the hierarchy of '{level.name}' is in the view twice; with a selection, use "
                "steps such as append and expand to show more of it"
            )
        if chosen:
            self._selected |= hierarchy
            field = position_field(level, len(self.selections))
            selection = parse_selection(text) if is_selection(text) else select(level.name)
            self.selections[field.name] = level, selection
            self.fields[edge].append(field)
            return
        if self._placed.get(level.name, edge) != edge:
            self.notes.append(f"'{level.name}' is already among the {self._placed[level.name]}")
        for name in level.path:
            if name not in self._placed:
                self._placed[name] = edge
                self.fields[edge].append(home.fields[name])


def level_name(text: str) -> str:
    """The level that an item of an edge names, or that its selection starts from."""
    return str(parse_selection(text).steps[0].arguments[0]) if is_selection(text) else text


def field_named(name: str, stars: Sequence[Star]) -> Field:
    star = stars[0]
    if field := find_field(name.strip(), stars) or find_field(name.replace('"', ""), stars):
        return field_named(field.owner, stars) if field.is_property else field
    known = [each for star in stars for each in star.field_names()]
    if dimension := find_name(name, star.dimensions):
        choices = ", ".join(each for each in known if each.startswith(f"{dimension}."))
        raise StarcubeError(f"'{dimension}' is a dimension; name one of {choices}")
    if find_name(name, star.definition.measures):
        raise StarcubeError(f"'{name}' is a measure, and a level or an attribute is needed here")
    raise unknown_name("level or attribute", name, known, within=star.facts.label)


def find_field(name: str, stars: Sequence[Star]) -> Field | None:
    return next(filter(None, (star.find_field(name) for star in stars)), None)
