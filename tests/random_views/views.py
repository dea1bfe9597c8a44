"""Random views, each as text for Starcube and as Python for the naive evaluator."""

from datetime import date

from tests.random_views.formulas import EXACT, make_formula
from tests.random_views.measures import declared, present
from tests.random_views.naive import Filter, View, visible_facts
from tests.random_views.slots import (
    HIERARCHIES,
    Chosen,
    best_categories,
    member_of,
    natural,
    of_members,
    path,
    staff_tree,
)

LEVELS = [level for hierarchy in HIERARCHIES for level in hierarchy]
TESTED = [*(level for level in LEVELS if level != "customer.size"), "staff.id", "qty", "price"]


def make_view(seeded, star):
    levels = seeded.sample(LEVELS, seeded.choice([0, 1, 1, 2, 2, 3]))
    chooses = seeded.choice([None] * 6 + ["product", "product", "region", "time", "staff"])
    levels = [each for each in levels if not each.startswith(f"{chooses}.")]
    measures = [declared(seeded.choice(EXACT))]
    measures += [make_formula(seeded, star, levels) for _ in range(seeded.randint(0, 2))]
    if seeded.random() < 0.15:
        measures = measures[-1:]
    nodes = [node for each in measures for node in each.walk()]
    plans, timed = (
        any(x.cube == "plan" for x in nodes),
        any(x.kind in ("timed", "across") for x in nodes),
    )
    filters = [
        _filter(seeded, star, TESTED, mixes=not timed)
        for _ in range(seeded.choice([0, 0, 1, 1, 2]))
    ]
    policy = _test(seeded, star, LEVELS[:4] if plans else TESTED) if seeded.random() < 0.2 else None
    items = list(levels)
    if chooses and (chosen := _selection(seeded, star, chooses, filters, policy, plans)):
        items.insert(seeded.randint(0, len(items)), chosen)
    pages = items[:1] if seeded.random() < 0.15 else []
    split = seeded.randint(len(pages), len(items))
    view = View(measures, pages, items[len(pages) : split], items[split:], filters, policy)
    view.totals = seeded.random() < 0.5
    listable = not any(each.startswith(("tag", "customer.size")) for each in levels)
    view.show_empty = items == levels and len(levels) < 3 and listable and seeded.random() < 0.2
    taken = {name for each in pages if isinstance(each, str) for name in path(each)}
    ranks = any(isinstance(each, Chosen) or each not in taken for each in items[len(pages) :])
    if ranks and measures[0].text in EXACT and seeded.random() < 0.5:
        keys = seeded.sample([0, *levels], min(seeded.randint(0, 2), len(levels) + 1))
        view.sort = [(key, seeded.random() < 0.5) for key in keys]
        view.top = seeded.choice([None, None, 1, 3])
        view.having = seeded.choice([None, None, 3])
    return view


def ask(view, shop):
    """The same view through the Python API."""
    if view.policy:
        shop = shop.restrict(view.policy.text)
    asked = shop.cube("sales").view(**{f"m{i}": m.text for i, m in enumerate(view.measures)})
    for edge in "pages", "rows", "columns":
        asked = getattr(asked, edge)([getattr(each, "name", each) for each in getattr(view, edge)])
    asked = asked.totals(view.totals).show_empty(view.show_empty)
    for each in view.filters:
        asked = asked.where(each.text)
    asked = asked.sort(["-" * down + (by or "m0") for by, down in view.sort])
    if view.having is not None:
        asked = asked.having("m0 >= ?", view.having)
    return asked.top(view.top) if view.top else asked


def _selection(seeded, star, dimension, filters, policy, plans):
    if dimension == "staff":
        return staff_tree(star)
    facts, _ = visible_facts(star, policy)
    if dimension == "product" and not plans and seeded.random() < 0.5:
        passing = [row for row in facts if all(each.passes(row) for each in filters)]
        return best_categories(
            passing, seeded.randint(1, 2), facts + ([] if policy else star.members["product"])
        )
    coarse, fine = next(each for each in HIERARCHIES if each[0].startswith(dimension))[:2]
    known = [
        sorted({member_of(row, level) for row in facts}, key=natural) for level in (coarse, fine)
    ]
    if len(known[1]) < 2:
        return None
    whole, members = seeded.choice(known[0]), seeded.sample(known[1], 2)
    listed = ", ".join(map(repr, members))
    text = f"select({fine!r}, {listed}).prepend(select({coarse!r}, {whole!r}))"
    entries = [(each, [each]) for each in (whole, *members)]
    if dimension != "time" and members[0][0] == members[1][0]:
        text += f".calculated('both', {listed})"
        entries.append(((members[0][0], "both"), members))
    return of_members(text, entries)


def _filter(seeded, star, levels, mixes):
    """With `mixes` it may test the calendar together with other things."""
    kind = seeded.random()
    if kind < 0.7:
        return _test(seeded, star, levels)
    levels = [each for each in levels if not each.startswith("tag" if mixes else ("tag", "time"))]
    a, b = _test(seeded, star, levels), _test(seeded, star, levels)
    names = a.names | b.names
    if kind < 0.85:
        return Filter(f"{a.text} OR {b.text}", lambda row: a.passes(row) or b.passes(row), names)
    return Filter(
        f"NOT ({a.text} AND {b.text})", lambda r: not (a.passes(r) and b.passes(r)), names
    )


def _test(seeded, star, levels):
    name = seeded.choice(levels)
    sql = star.columns.get(name, name)
    if name.startswith("tag."):
        tags = sorted(set(present([tag for row in star.facts for tag in row["tags"]], name)))
        wanted = seeded.choice(tags or ["none"])
        return Filter(
            f"{sql} = {_literal(wanted)}",
            lambda row: any(x[name] == wanted for x in row["tags"]),
            {name},
        )
    if name == "staff.id":
        boss, sign = seeded.randrange(4), seeded.choice(["=", "<>"])
        return Filter(
            f"staff.id {sign} {boss}",
            lambda row: (boss in star.lineage.get(row[name], ())) == (sign == "="),
            {name},
        )
    known = sorted(set(present(star.facts, name)))
    if not known:
        return Filter(f"{sql} IS NULL", lambda row: row[name] is None, {name})
    low, high = sorted(seeded.choices(known, k=2))
    some = seeded.choices(known, k=seeded.randint(1, 7))
    listed = ", ".join(map(_literal, some))
    text, passes = seeded.choice(
        [
            (f"= {_literal(low)}", lambda x: x == low),
            (f"<> {_literal(low)}", lambda x: x != low),
            (f"IN ({listed})", lambda x: x in some),
            (f"NOT IN ({listed})", lambda x: x not in some),
            (f">= {_literal(low)}", lambda x: x is not None and x >= low),
            (f"< {_literal(high)}", lambda x: x is not None and x < high),
            (
                f"BETWEEN {_literal(low)} AND {_literal(high)}",
                lambda x: x is not None and low <= x <= high,
            ),
            ("IS NULL", lambda x: x is None),
            ("IS NOT NULL", lambda x: x is not None),
        ]
    )
    return Filter(f"{sql} {text}", lambda row: passes(row[name]), {name})


def _literal(value):
    return (
        "'" + str(value).replace("'", "''") + "'" if isinstance(value, str | date) else str(value)
    )
