"""Random stars, each as Parquet files with a model and as plain Python rows."""

import random
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cache, partial

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

AWKWARD = [
    "select",
    "Unit Price",
    'say "hi"',
    "größe",
    "a.b",
    "it's",
    "x;--",
    "order",
    "from",
    "名",
]
NAMES = ["Springfield", "springfield", "O'Hare", "", " ", "Total", "日本", "a,b", "NULL", None]

FACT_TYPES = {
    "order_no": pa.int32(),
    "product": pa.int64(),
    "shop": pa.string(),
    "at": pa.timestamp("us"),
    "day_key": pa.int32(),
    "buyer": pa.int64(),
    "channel": pa.string(),
    "clerk": pa.int64(),
    "qty": pa.int32(),
    "price": pa.decimal128(12, 2),
    "weight": pa.float64(),
    "big": pa.int64(),
}


@dataclass
class RandomStar:
    model: object
    facts: list[dict]
    """Each fact with its own columns under plain names, and its fields under theirs."""
    budget: list[dict]
    columns: dict[str, str]
    """The SQL for each fact column."""
    table_days: list[date]
    """The ends of the calendar's table, if it has one."""
    calendar: object
    """Gives the calendar's fields on a day."""
    members: dict[str, list[dict]]
    """The rows of the product and region tables, as their fields."""
    lineage: dict[int, tuple]
    """Each clerk's managers and the clerk, from the top."""
    shops: dict[str, dict]
    plan_fields: set[str]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def calendar(day, by_weeks):
    """The fiscal year starts in April: on the 1st, or with `by_weeks` on the nearest Sunday."""
    if day is None:
        return dict.fromkeys(calendar(date(2000, 1, 1), by_weeks))
    iso = day.isocalendar()
    start = day.year - (day.month < 4)
    quarter = (day.month - 4) % 12 // 3 + 1
    if by_weeks:
        firsts = {year: date(year, 3, 29) for year in range(day.year - 1, day.year + 1)}
        firsts = {year: each + timedelta(6 - each.weekday()) for year, each in firsts.items()}
        start = max(year for year, first in firsts.items() if first <= day)
        quarter = min((day - firsts[start]).days // 91 + 1, 4)
    fields = {
        "year": day.year,
        "quarter": f"{day.year}-Q{(day.month + 2) // 3}",
        "month": f"{day:%Y-%m}",
        "day": day,
        "iso_year": iso.year,
        "week": f"{iso.year}-W{iso.week:02}",
        "weekday": f"{day:%A}",
        "month_of_year": day.month,
        "fiscal_year": start + 1,
        "fiscal_quarter": f"FY{start + 1}-Q{quarter}",
    }
    return {f"time.{name}": value for name, value in fields.items()}


def make_star(seed, folder):
    seeded = random.Random(seed)
    gaps = seeded.choice([0, 0.15])

    def maybe(value):
        return None if seeded.random() < gaps else value

    def key(count):
        """Now and then null, or a key that no row has."""
        return maybe(seeded.randrange(count + (2 if gaps else 0))) if count else maybe(0)

    def size(usual):
        return 0 if seeded.random() < 0.08 else usual

    def name():
        return seeded.choice(NAMES[: seeded.choice([3, len(NAMES)])])

    classes = {i: {"family": name()} for i in range(size(4))}
    products = {
        i: {"class": key(len(classes)), "category": name(), "item": name(), "size": maybe(i % 3)}
        for i in range(size(12))
    }
    shops = {
        f"0{i}": {"country": name(), "city": name(), "title": maybe(f"shop {i % 4}")}
        for i in range(size(6))
    }
    orders = {i: {"priority": maybe(seeded.choice([True, False]))} for i in range(size(40))}
    start = seeded.choice([date(2019, 12, 1), date(2015, 11, 20), date(2023, 1, 25)])
    days = [start + timedelta(n) for n in range(seeded.choice([70, 500, 800]))]
    busy = [d for d in days if d.day in (1, 28, 29, 30, 31) or seeded.random() < 0.1]
    with_table, by_weeks = seeded.random() < 0.5, seeded.random() < 0.5
    on_day = cache(partial(calendar, by_weeks=by_weeks))
    staff = {i: {"boss": seeded.choice([None, 99, *range(i), *range(i)])} for i in range(size(8))}
    tags = {i: {"group": name(), "name": name()} for i in range(size(5))}
    tagged = [{"product": key(len(products)), "tag": key(len(tags))} for _ in range(size(20))]

    facts = []
    for _ in range(size(seeded.choice([1, 40, 700, 1500, 1500]))):
        day, shop = maybe(seeded.choice(busy)), key(len(shops))
        facts.append(
            {
                "order_no": key(len(orders)),
                "product": key(len(products)),
                "shop": None if shop is None else f"0{shop}",
                "at": day and datetime(day.year, day.month, day.day, seeded.choice([0, 9, 23])),
                "day_key": day and day.toordinal(),
                "buyer": maybe(seeded.randrange(30)),
                "channel": name(),
                "clerk": key(len(staff)),
                "qty": maybe(seeded.randint(-2, 6)),
                "price": maybe(Decimal(seeded.randrange(5000)) / 100),
                "weight": maybe(seeded.uniform(0.1, 9)),
                "big": maybe(10**9 + seeded.randrange(4)),
            }
        )
    budget = [
        {
            "product": key(len(products)),
            "amount": seeded.randrange(100),
            "month": f"{seeded.choice(days):%Y-%m}",
        }
        for _ in range(size(30))
    ]

    odd = dict(zip(seeded.sample(list(FACT_TYPES), 6), seeded.sample(AWKWARD, 6), strict=True))
    spelt = {plain: odd.get(plain, plain) for plain in FACT_TYPES}
    c = {plain: quoted(each) for plain, each in spelt.items()}
    tables = {
        "fact table": pa.table(
            {spelt[n]: pa.array([f[n] for f in facts], t) for n, t in FACT_TYPES.items()}
        ),
        "class": _table(classes, pa.int8(), family=pa.string()),
        "product": _table(
            products,
            pa.int32(),
            **{"class": pa.int64()},
            category=pa.string(),
            item=pa.string(),
            size=pa.int16(),
        ),
        "shop": _table(
            shops, pa.string(), country=pa.string(), city=pa.string(), title=pa.string()
        ),
        "order": _table(orders, pa.int64(), priority=pa.bool_()),
        "staff": _table(staff, pa.int32(), boss=pa.int64()),
        "tag": _table(tags, pa.int32(), group=pa.string(), name=pa.string()),
        "tagged": _table(dict(enumerate(tagged)), pa.int32(), product=pa.int32(), tag=pa.int64()),
        "days": _table({d.toordinal(): {"date": d} for d in days}, pa.int32(), date=pa.date32()),
        "budget": _table(
            dict(enumerate(budget)),
            pa.int32(),
            product=pa.int64(),
            amount=pa.int32(),
            month=pa.string(),
        ),
    }
    for index, table in enumerate(tables.values()):
        pq.write_table(table, folder / f"{index}.parquet")
    fiscal = {"fiscal_start": 4} | ({"weeks": "4-4-5", "week_start": "sunday"} if by_weeks else {})
    time = {"calendar": fiscal}
    if with_table:
        time = {"table": "days", "key": "id", "calendar": {"date": "date", **fiscal}}
    model = {
        "tables": {name: f"{index}.parquet" for index, name in enumerate(tables)},
        "dimensions": {
            "product": {
                "table": "product",
                "key": "id",
                "joins": [{"table": "class", "on": "product.class = class.id"}],
                "levels": {"family": "family", "category": "category", "item": "item"},
                "attributes": {"size": "coalesce(size, 9)"},
            },
            "region": {
                "table": "shop",
                "key": "id",
                "levels": {"country": "country", "city": {"sql": "city", "caption": "title"}},
            },
            "time": time,
            "customer": {
                "levels": {"id": c["buyer"]},
                "attributes": {"size": {"measure": "units", "cube": "sales", "bands": [5, 100]}},
            },
            "staff": {"table": "staff", "key": "id", "parent": "boss", "levels": {"id": "id"}},
            "tag": {"table": "tag", "key": "id", "levels": {"group": "group", "name": "name"}},
            "order": {"levels": {"channel": c["channel"]}, "attributes": {"urgent": "priority"}},
        },
        "cubes": {
            "sales": {
                "table": "fact table",
                "joins": [{"table": "order", "on": f'"fact table".{c["order_no"]} = "order".id'}],
                "dimensions": {
                    "product": c["product"],
                    "region": c["shop"],
                    "time": c["day_key" if with_table else "at"],
                    "customer": None,
                    "order": None,
                    "staff": c["clerk"],
                    "tag": {
                        "key": c["product"],
                        "bridge": {"table": "tagged", "from": "product", "to": "tag"},
                    },
                },
                "measures": {
                    "lines": "count(*)",
                    "units": f"sum({c['qty']})",
                    "revenue": f"sum({c['qty']} * {c['price']})",
                    "refunds": f"-sum({c['qty']} * {c['price']}) FILTER (WHERE {c['qty']} < 0)",
                    "gross": "revenue + refunds",
                    "price": "revenue / units",
                    "mean_weight": f"avg({c['weight']})",
                    "cheapest": f"min({c['price']})",
                    "heaviest": f"max({c['weight']})",
                    "latest": f"max({c['at']})",
                    "returns": f"count(*) FILTER (WHERE {c['qty']} < 0)",
                    "spread": f"stddev({c['big']})",
                    "buyers": f"count(distinct {c['buyer']})",
                    "products": f"count(distinct {c['product']})",
                    "big_buyers": f"count(distinct {c['buyer']}) FILTER (WHERE {c['qty']} > 4)",
                    "cities": "count(distinct region.city)",
                    "middle": f"median({c['price']})",
                },
            },
            "plan": {
                "table": "budget",
                "dimensions": {"product": "product", "time": {"key": "month", "level": "month"}},
                "measures": {"target": "sum(amount)"},
            },
        },
    }
    (folder / "model.yml").write_text(yaml.safe_dump(model, sort_keys=False), encoding="utf-8")

    def product_fields(row):
        product = products.get(row["product"], {})
        return {
            "product.family": classes.get(product.get("class"), {}).get("family"),
            "product.category": product.get("category"),
            "product.item": product.get("item"),
            "product.size": (9 if product["size"] is None else product["size"])
            if product
            else None,
        }

    lineage = {}
    for clerk, row in staff.items():
        lineage[clerk] = (*lineage.get(row["boss"], ()), clerk)
    monthly = ["year", "quarter", "month", "month_of_year"]
    monthly += [] if by_weeks else ["fiscal_year", "fiscal_quarter"]
    for row in budget:
        first = date.fromisoformat(row["month"] + "-01")
        row |= product_fields(row) | {f"time.{x}": on_day(first)[f"time.{x}"] for x in monthly}
    for fact in facts:
        shop = shops.get(fact["shop"], {})
        fact |= product_fields(fact) | on_day(fact["at"] and fact["at"].date())
        fact["region.country"], fact["region.city"] = shop.get("country"), shop.get("city")
        fact["customer.id"], fact["order.channel"] = fact["buyer"], fact["channel"]
        fact["order.urgent"] = orders.get(fact["order_no"], {}).get("priority")
        fact["staff.id"] = fact["clerk"] if fact["clerk"] in staff else None
        own = [
            x["tag"] for x in tagged if x["product"] == fact["product"] and x["product"] is not None
        ]
        found = [tags.get(each, {}) for each in own] or [{}]
        fact["tags"] = [{"tag.group": x.get("group"), "tag.name": x.get("name")} for x in found]
    members = {
        "product": [product_fields({"product": each}) for each in products],
        "region": [
            {"region.country": x["country"], "region.city": x["city"]} for x in shops.values()
        ],
    }
    plan_fields = {*product_fields({"product": None}), *(f"time.{each}" for each in monthly)}
    table_days = [days[0], days[-1]] if with_table else []
    return RandomStar(
        folder / "model.yml",
        facts,
        budget,
        c,
        table_days,
        on_day,
        members,
        lineage,
        shops,
        plan_fields,
    )


def _table(rows, key_type, **types):
    columns = {name: pa.array([row[name] for row in rows.values()], t) for name, t in types.items()}
    return pa.table({"id": pa.array(list(rows), key_type), **columns})
