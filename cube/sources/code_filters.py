"""Filters over members, turned into tests of their codes."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlglot import exp

from cube.language.conditions import Condition, complement, negated
from cube.sources.members import Members
from cube.star.star import Star
from warehouse import sql

_MOST_COMPARED = 5
_MOST_RANGES = 8
_MOST_BITS = 2000


class CodeFilter(NamedTuple):
    where: list[sql.Expr]
    fields: set[str]
    """The code columns that it reads."""
    shares: dict[str, float]
    """For each field that is tested on its own, the share of its members that pass."""


def encode(conditions: Iterable[Condition], star: Star, members: Members) -> CodeFilter | None:
    """None if a test cannot be put in codes, as one that compares two dimensions cannot."""
    result = CodeFilter([], set(), {})
    by_field: dict[str, list[sql.Expr]] = {}
    for condition in conditions:
        field = None if condition.inputs else _deepest(condition.fields, star)
        if field in members.counts:
            by_field.setdefault(field, []).append(condition.test)
        elif (test := _encode_tree(condition.test, star, members, result.fields)) is not None:
            result.where.append(test)
        else:
            return None
    for field, tests in by_field.items():
        codes = members.matching(field, tests[0])
        for test in tests[1:]:
            codes = sorted(set(codes).intersection(members.matching(field, test)))
        if len(codes) < members.counts[field]:
            result.where.append(_has_code(field, codes, tests, members))
            result.fields.add(field)
            result.shares[field] = len(codes) / members.counts[field]
    return result


def _encode_tree(test: sql.Expr, star: Star, members: Members, read: set[str]) -> sql.Expr | None:
    names = {each.name for each in test.find_all(exp.Column)}
    if not names & star.fields.keys():
        return test.copy()
    field = _deepest(names, star) if names <= star.fields.keys() else None
    if field in members.counts:
        read.add(field)
        return _has_code(field, members.matching(field, test), [test], members)
    if (opposite := negated(test)) is not None:
        inner = _encode_tree(opposite, star, members, read)
        return None if inner is None else complement(inner)
    if not isinstance(test, exp.And | exp.Or):
        return None
    branches = [_encode_tree(each, star, members, read) for each in test.flatten()]
    encoded = [each for each in branches if each is not None]
    if len(encoded) < len(branches):
        return None
    return sql.all_of(encoded) if isinstance(test, exp.And) else sql.any_of(encoded)


def _deepest(names: Iterable[str], star: Star) -> str:
    """The field whose members settle all of these, or '' if there is none."""
    paths = [star.fields[each].path for each in names]
    longest = max(paths, key=len, default=("",))
    return longest[-1] if all(path[-1] in longest for path in paths) else ""


def _has_code(field: str, codes: list[int], tests: list[sql.Expr], members: Members) -> sql.Expr:
    if not codes:
        return exp.false()
    starts = [0, *(i for i in range(1, len(codes)) if codes[i] != codes[i - 1] + 1)]
    if len(starts) == len(codes) and 1 < len(codes) <= _MOST_COMPARED:
        return sql.is_in(sql.column(field), codes)
    if len(starts) <= _MOST_RANGES:
        ends = [*(start - 1 for start in starts[1:]), len(codes) - 1]
        return sql.any_of(
            _between(field, codes[a], codes[b]) for a, b in zip(starts, ends, strict=True)
        )
    span = _between(field, codes[0], codes[-1])  # lets DuckDB skip row groups
    if members.counts[field] <= _MOST_BITS:
        kept = set(codes)
        bits = sql.literal("".join("01"[code in kept] for code in range(members.counts[field])))
        found = sql.fill("get_bit(CAST(bits AS BIT), x) = 1", bits=bits, x=sql.column(field))
        return sql.all_of([span, found])
    passing = members.codes_where(field, sql.all_of(each.copy() for each in tests))
    return sql.all_of([span, exp.In(this=sql.column(field), query=sql.scalar(passing))])


def _between(field: str, low: int, high: int) -> sql.Expr:
    if low == high:
        return sql.equal(sql.column(field), sql.literal(low))
    return exp.Between(this=sql.column(field), low=sql.literal(low), high=sql.literal(high))
