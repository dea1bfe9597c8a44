"""Random views, each as text for Starcube and as Python for the naive evaluator."""

from datetime import date

from tests.random_views.naive import (
    HIERARCHIES,
    MEASURES,
    Filter,
    Measure,
    View,
    over,
    plus,
    present,
    ratio,
)

LEVELS = [level for hierarchy in HIERARCHIES for level in hierarchy]
# Sorting by floats that agree only to 1e-9 has no one right order.
EXACT = ["lines", "units", "revenue", "gross", "buyers", "cheapest"]


def make_view(seeded, star):
    measures = [_declared(seeded.choice(EXACT))]
    measures += [_measure(seeded, star) for _ in range(seeded.randint(0, 2))]
    if seeded.random() < 0.15:
        measures = measures[-1:]
    levels = seeded.sample(LEVELS, seeded.choice([0, 1, 1, 2, 2, 3]))
    split = seeded.randint(0, len(levels))
    filters = [_filter(seeded, star, LEVELS) for _ in range(seeded.choice([0, 0, 1, 1, 2]))]
    view = View(measures, levels[:split], levels[split:], filters, totals=seeded.random() < 0.5)
    if seeded.random() < 0.2:
        across = any(source == "plan" for each in measures for _, source in each.readings)
        view.policy = _test(seeded, star, LEVELS[:4] if across else LEVELS)
    if levels and measures[0].text in EXACT and seeded.random() < 0.5:
        keys = seeded.sample([0, *levels], seeded.randint(0, 2))
        view.sort = [(key, seeded.random() < 0.5) for key in keys]
        view.top = seeded.choice([None, None, 1, 3])
        view.having = seeded.choice([None, None, 3])
    return view


def ask(view, shop):
    """The same view through the Python API."""
    if view.policy:
        shop = shop.restrict(view.policy.text)
    asked = shop.cube("sales").view(**{f"m{i}": m.text for i, m in enumerate(view.measures)})
    asked = asked.rows(view.rows).columns(view.columns).totals(view.totals)
    for each in view.filters:
        asked = asked.where(each.text)
    asked = asked.sort(["-" * down + (by or "m0") for by, down in view.sort])
    if view.having is not None:
        asked = asked.having("m0 >= ?", view.having)
    return asked.top(view.top) if view.top else asked


def _declared(name):
    return Measure(name, [(MEASURES[name], "sales")])


def _measure(seeded, star):
    kind, c = seeded.random(), star.columns
    if kind < 0.5:
        return _declared(seeded.choice(list(MEASURES)))
    if kind < 0.75:
        unit = seeded.choice(["year", "year", "quarter", "month", "week", "day", "iso_year"])
        periods = seeded.choice([1, 1, 2, -1])
        name = seeded.choice(list(MEASURES))
        prior = f"prior({name}, time.{unit}, {periods})"
        shifted = (MEASURES[name], (unit, periods))
        if name in ("units", "revenue", "gross", "buyers"):
            now = (MEASURES[name], "sales")
            return Measure(f"{name} - {prior}", [now, shifted], lambda a, b: plus(a, b, -1))
        return Measure(prior, [shifted])
    target = (lambda rows: sum(row["amount"] for row in rows), "plan")
    units, lines = (MEASURES["units"], "sales"), (MEASURES["lines"], "sales")

    def own(text, function):
        return Measure(text, [(function, "sales")])

    return seeded.choice(
        [
            Measure("plan.target", [target]),
            Measure("units - plan.target", [units, target], lambda a, b: plus(a, b, -1)),
            Measure("units / lines", [units, lines], ratio),
            Measure("2 * units - lines", [units, lines], lambda a, b: plus(a and 2 * a, b, -1)),
            own(f"max({c['qty']})", lambda rows: over(max, present(rows, "qty"))),
            own(f"sum({c['big']})", lambda rows: over(sum, present(rows, "big"))),
            own(f"count({c['channel']})", lambda rows: len(present(rows, "channel"))),
            own(f"min({c['channel']})", lambda rows: over(min, present(rows, "channel"))),
            own(
                f"quantile_disc({c['qty']}, 0.5)",
                lambda rows: over(lambda v: sorted(v)[(len(v) - 1) // 2], present(rows, "qty")),
            ),
        ]
    )


def _filter(seeded, star, levels):
    kind = seeded.random()
    if kind < 0.7:
        return _test(seeded, star, levels)
    a, b = _test(seeded, star, levels), _test(seeded, star, levels)
    names = a.names | b.names
    if kind < 0.85:
        return Filter(f"{a.text} OR {b.text}", lambda row: a.passes(row) or b.passes(row), names)
    return Filter(
        f"NOT ({a.text} AND {b.text})", lambda r: not (a.passes(r) and b.passes(r)), names
    )


def _test(seeded, star, levels):
    name = seeded.choice([*levels, "qty", "price"] if levels is LEVELS else levels)
    sql = star.columns.get(name, name)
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
