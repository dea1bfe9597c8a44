"""Random measures and formulas, each as text for Starcube and as data for the naive evaluator."""

from tests.random_views.measures import MEASURES, Formula, declared, minus, over, present, ratio

# Sorting by floats that agree only to 1e-9 has no one right order.
EXACT = ["lines", "units", "revenue", "gross", "buyers", "cheapest"]
SUMS = ["lines", "units", "revenue", "gross"]
UNITS = [f"time.{each}" for each in ("year", "year", "quarter", "month", "week", "day", "iso_year")]


def make_formula(seeded, star, levels):
    """`levels` are those that are plainly on the view's edges."""
    kind = seeded.random()
    if kind < 0.3:
        return declared(seeded.choice(list(MEASURES)))
    if kind < 0.45:
        return _ad_hoc(seeded, star)
    if kind < 0.85:
        return _timed(seeded)
    inner = declared(seeded.choice(SUMS))
    inner = _step(seeded, inner) if seeded.random() < 0.3 else inner
    level = seeded.choice([None, *levels])
    whole = Formula("", "total", level, (inner,))
    text = f"share({inner.text}{f', {level}' if level else ''})"
    return seeded.choice(
        [
            Formula(text, "combine", ratio, (inner, whole)),
            Formula(f"rank({inner.text})", "rank", None, (inner,)),
            Formula(f"running({inner.text})", "running", None, (inner,)),
        ][: 2 if any(each.startswith("tag") for each in levels) else 3]
    )


def _timed(seeded):
    inner, exact = declared(seeded.choice(list(MEASURES))), declared(seeded.choice(EXACT[:5]))
    kind, unit, count = seeded.random(), seeded.choice(UNITS), seeded.randint(1, 3)
    if kind < 0.4:
        return _step(seeded, inner)
    if kind < 0.55:
        inner = _step(seeded, inner)
        outer = _step(seeded, inner)
        # Starcube adds two shifts by one unit up first, which differs only for 29 February.
        return inner if outer.detail[:2] == inner.detail[:2] else outer
    if kind < 0.65:
        before = _step(seeded, exact)
        return Formula(f"{exact.text} - {before.text}", "combine", minus, (exact, before))
    if kind < 0.78:
        before = Formula("", "timed", ("shift", unit, 1), (exact,))
        sides = tuple(Formula("", "timed", ("comparable", unit, 1), (x,)) for x in (exact, before))
        text = f"growth({exact.text}, {unit})"
        return Formula(text, "combine", lambda a, b: ratio(minus(a, b), b and abs(b)), sides)
    if kind < 0.9:
        name = seeded.choice(["avg", "min", "max"])
        return Formula(f"moving_{name}({exact.text}, {count})", "across", (name, count), (exact,))
    name, step = seeded.choice([("opening", "first"), ("closing", "last")])
    level = seeded.choice(["product.item", "region.country", "customer.id"])
    return Formula(f"{name}({inner.text}, {level})", "timed", (step, level), (inner,))


def _step(seeded, inner):
    unit, periods, count = seeded.choice(UNITS), seeded.choice([1, 1, 2, -1]), seeded.randint(1, 3)
    text, step = seeded.choice(
        [
            *[(f"prior({{}}, {unit}, {periods})", ("shift", unit, periods))] * 3,
            (f"to_date({{}}, {unit})", ("to_date", unit)),
            (f"moving({{}}, {count})", ("window", count)),
            seeded.choice([("opening({})", ("first",)), ("closing({})", ("last",))]),
        ]
    )
    return Formula(text.format(inner.text), "timed", step, (inner,))


def _ad_hoc(seeded, star):
    c, units, lines = star.columns, declared("units"), declared("lines")
    target = Formula(
        "plan.target", "facts", lambda rows: sum(x["amount"] for x in rows), cube="plan"
    )

    def lower_median(values):
        return sorted(values)[(len(values) - 1) // 2]

    def own(text, function, column):
        return Formula(
            text.format(c[column]), "facts", lambda rows: function(present(rows, column))
        )

    return seeded.choice(
        [
            target,
            *[Formula("units - plan.target", "combine", minus, (units, target))] * 3,
            Formula("units / lines", "combine", ratio, (units, lines)),
            Formula(
                "2 * units - lines", "combine", lambda a, b: minus(a and 2 * a, b), (units, lines)
            ),
            own("max({})", lambda values: over(max, values), "qty"),
            own("sum({})", lambda values: over(sum, values), "big"),
            own("count({})", len, "channel"),
            own("min({})", lambda values: over(min, values), "channel"),
            own("quantile_disc({}, 0.5)", lambda values: over(lower_median, values), "qty"),
        ]
    )
