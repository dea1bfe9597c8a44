"""Time formulas' steps, on Python sets of dates."""

from datetime import timedelta
from functools import cached_property

MONTHS = {"time.year": 12, "time.quarter": 3, "time.month": 1}


class Days:
    def __init__(self, on_day, covered, spanned, listed, with_facts):
        """The three spans are lists of dates, of which the least and the greatest count."""
        self.on_day = on_day
        self.covered, self.spanned, self.listed = map(_between, (covered, spanned, listed))
        self.with_facts = with_facts
        self._periods = {}

    @cached_property
    def all(self):
        margin = timedelta(1500)
        return sorted(
            _between(self.listed and [min(self.listed) - margin, max(self.listed) + margin])
        )

    def periods(self, level):
        """Each period's days, in order, and each day's period and place in it."""
        if level not in self._periods:
            grouped = {}
            for day in self.all:
                grouped.setdefault(self.on_day(day)[level], []).append(day)
            lists = list(grouped.values())
            places = {day: (i, n) for i, days in enumerate(lists) for n, day in enumerate(days)}
            self._periods[level] = lists, places
        return self._periods[level]

    def widened(self, days, level):
        lists, places = self.periods(level)
        return {day for index in {places[each][0] for each in days} for day in lists[index]}

    def shift(self, days, unit, count):
        lists, places = self.periods("time.month" if unit in MONTHS else unit)
        count *= MONTHS.get(unit, 1)
        earlier = set()
        for index in {places[day][0] for day in days}:
            if 0 <= index - count < len(lists):
                pairs = zip(lists[index], lists[index - count], strict=False)
                whole = days.issuperset(lists[index])
                earlier.update(
                    lists[index - count] if whole else (b for a, b in pairs if a in days)
                )
        return earlier

    def comparable(self, days, unit, count):
        lists, places = self.periods("time.month" if unit in MONTHS else unit)

        def other(day):
            return lists[places[day][0] - count * MONTHS.get(unit, 1)]

        kept = {x for x in days & self.covered if other(x)[: places[x][1] + 1][-1] in self.covered}
        return {
            x for x in kept if places[x][1] < len(other(x)) or kept.issuperset(lists[places[x][0]])
        }

    def to_date(self, days, unit):
        return self.window(days, unit, 1)

    def window(self, days, unit, count, back=0):
        lists, places = self.periods(unit)
        own = places[self._anchor(days)][0]
        end, last = own - back + 1, max(days.intersection(lists[own]))
        return {
            x for period in lists[max(end - count, 0) : max(end, 0)] for x in period if x <= last
        }

    def _anchor(self, days):
        return max(days & self.spanned or days)


def _between(days):
    return (
        {min(days) + timedelta(n) for n in range((max(days) - min(days)).days + 1)}
        if days
        else set()
    )
