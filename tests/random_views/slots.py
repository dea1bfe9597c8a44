"""What a view can put on an edge: a level, or a list of members that each cover some facts."""

from dataclasses import dataclass

from tests.random_views.measures import MEASURES

HIERARCHIES = [
    ["product.family", "product.category", "product.item"],
    ["product.size"],
    ["region.country", "region.city"],
    ["time.year", "time.quarter", "time.month", "time.day"],
    ["time.iso_year", "time.week"],
    ["time.fiscal_year", "time.fiscal_quarter"],
    ["time.weekday"],
    ["time.month_of_year"],
    ["customer.id"],
    ["customer.size"],
    ["order.channel"],
    ["order.urgent"],
    ["tag.group", "tag.name"],
]
ORDERS = {
    "time.weekday": ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"],
    "customer.size": ["under 5", "5 to 100", "100 and over"],
}


def path(name):
    levels = next((each for each in HIERARCHIES if name in each), [name])
    return levels[: levels.index(name) + 1]


def member_of(row, level):
    return tuple(row[name] for name in path(level))


def natural(member):
    return [(value is None, value) for value in member]


@dataclass(frozen=True)
class Level:
    name: str

    @property
    def levels(self):
        return path(self.name)

    def of(self, row):
        return [row[self.name]]

    def rank(self, member):
        return ORDERS[self.name].index(member) if member and self.name in ORDERS else member

    def is_unknown(self, member):
        return member is None

    def tidy(self, member):
        return {self.name: member}

    def unit(self, member):
        return self.name


@dataclass(frozen=True, eq=False)
class Chosen:
    """Each position has the tidy columns that it fills, a test of a row, and a level."""

    name: str
    levels: list
    positions: list
    unknown: tuple
    tiers: list
    """Ranks and running totals go along the positions of one tier."""

    def of(self, row):
        return [index for index, (_, covers, _) in enumerate(self.positions) if covers(row)]

    def rank(self, member):
        return member

    def is_unknown(self, member):
        return member in self.unknown

    def tidy(self, member):
        return self.positions[member][0]

    def unit(self, member):
        return self.positions[member][2]


def of_members(text, entries):
    """From pairs of a path to show and the paths that it stands for."""
    levels = next(each for each in HIERARCHIES if text.split("'")[1] in each)
    depth = max(
        (len(x) for _, parts in entries for x in parts), default=len(path(text.split("'")[1]))
    )

    def position(shown, parts):
        def covers(row):
            return any(tuple(row[n] for n in levels[: len(x)]) == x for x in parts)

        return dict(zip(levels, shown, strict=False)), covers, levels[len(shown) - 1]

    tiers = [0 if shown[-1] == "both" else len(shown) for shown, _ in entries]
    unknown = tuple(i for i, (shown, _) in enumerate(entries) if shown[-1] in (None, "(others)"))
    return Chosen(text, levels[:depth], [position(*each) for each in entries], unknown, tiers)


def staff_tree(star):
    lineage = star.lineage
    keys = [*sorted(lineage, key=lineage.get), None]

    def position(key):
        line = lineage.get(key, (None,))
        shown = {"staff.id": key, "staff.id.parent": line[-2] if len(line) > 1 else None}
        shown["staff.id.depth"] = len(line) - 1
        return shown, lambda row: key in lineage.get(row["staff.id"], (None,)), "staff.id"

    return Chosen(
        "staff.id",
        ["staff.id"],
        list(map(position, keys)),
        (len(keys) - 1,),
        [len(lineage.get(key, [None])) for key in keys],
    )


def best_categories(facts, count, with_table):
    """Within each family the best by units, and the rest, among facts that pass the filters."""
    known = {member_of(row, "product.category") for row in [*with_table, *facts]}
    units = {
        x: MEASURES["units"]([r for r in facts if member_of(r, "product.category") == x])
        for x in known
    }
    entries = []
    for family in sorted({member[:1] for member in known}, key=natural):
        members = sorted((each for each in known if each[:1] == family), key=natural)
        ranked = [each for each in members if units[each] is not None and each[-1] is not None]
        best = sorted(ranked, key=lambda each: -units[each])[:count]
        entries += [(each, [each]) for each in best]
        if rest := [each for each in members if each not in best]:
            entries.append(((*family, "(others)"), rest))
    text = (
        f"select('product.category').top({count}, by='units', within='product.family', others=True)"
    )
    return of_members(text, entries)
