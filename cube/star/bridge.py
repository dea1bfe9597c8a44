"""A dimension that is reached many to many, through a table of pairs."""

from collections.abc import Sequence

from sqlglot import exp

from cube.star.describers import Linked, Projection
from cube.star.scope import ForeignKey
from warehouse import sql


class Bridge:
    """The star has only the fact's key, as the field `key`. Joining more would repeat facts."""

    def __init__(self, key: str, entry: ForeignKey, members: Linked) -> None:
        self.key = key
        self.entry = entry
        """From the facts to the bridge table, in which keys repeat."""
        self.members = members
        self.fields = members.fields

    def pairs(self, names: Sequence[str]) -> exp.Select:
        """Each key of the facts with the fields of each of its members, or else with nulls."""
        entry, link = self.entry, "#link"
        keys = entry.source.select({self.key: entry.left[0].copy()}, distinct=True)
        members = Projection([self.members], names).of(entry.target, {link: entry.right[0].copy()})
        on = [sql.equal(sql.column(self.key), sql.column(link))]
        joins = [sql.join(members, "#members", on, outer=True)]
        return sql.select(sql.columns([self.key, *names]), sql.aliased(keys, "#keys"), joins=joins)

    def members_of(self, facts: sql.Expr, names: Sequence[str]) -> exp.Select:
        """These fields of the members of some rows that have the key."""
        on = [sql.same(sql.column(self.key, "#pairs"), sql.column(self.key, "#facts"))]
        pairs = sql.aliased(self.pairs(names), "#pairs")
        return sql.select(sql.columns(names), pairs, joins=[sql.join(facts, "#facts", on)])

    def has_member(self, test: sql.Expr, names: Sequence[str]) -> sql.Expr:
        """A test of the fact's key: whether any of its members passes."""
        passing = sql.select([sql.column(self.key)], self.pairs(names), where=[test.copy()])
        null_passes = sql.select(
            [exp.true()], passing.copy(), where=[sql.is_null(sql.column(self.key))]
        )
        return sql.when(
            sql.is_null(sql.column(self.key)),
            exp.Exists(this=null_passes),
            exp.In(this=sql.column(self.key), query=sql.scalar(passing)),
        )
