"""What each step of a time formula does to the days that cells stand for."""

import numpy as np

from cube.arrays.grouping import is_first
from cube.arrays.table import Array
from cube.measures.formula import Step
from cube.planner.days import Days, DaySets


def shifted(sets: DaySets, days: Days, unit: str, periods: int) -> DaySets:
    """The days in the same place some periods earlier.

    A whole month gives a whole month, so March 31 comes with April, and 29 February with its
    February. Likewise a whole ISO year brings week 53.
    """
    period = days.calendar.periods[unit]
    of_day, starts, ends = days.periods(days.calendar.name(period.base))
    own = of_day[sets.days]
    earlier = own - periods * period.multiple
    # The table's first and last periods are cut short.
    inside = (earlier > 0) & (earlier < len(starts) - 1)
    sets, own, earlier = sets.where(inside), own[inside], earlier[inside]
    moved = starts[earlier] + sets.days - starts[own]
    fits = moved < ends[earlier]
    whole = (_in_whole_period(sets, own, ends - starts) & (sets.days == starts[own])).nonzero()[0]
    rest = starts[earlier[whole]] + (ends - starts)[own[whole]]
    strays = DaySets.ranges(sets.cells[whole], rest, ends[earlier[whole]])
    return DaySets.of(
        np.append(sets.cells[fits], strays.cells), np.append(moved[fits], strays.days)
    )


def comparable(sets: DaySets, days: Days, unit: str, periods: int) -> DaySets:
    """Without the days that lie outside the data, on this side of a comparison or the other.

    A day with no counterpart stays only as part of a whole month, or a whole year of weeks.
    """
    period = days.calendar.periods[unit]
    of_day, starts, ends = days.periods(days.calendar.name(period.base))
    earlier = np.clip(of_day - periods * period.multiple, 0, len(starts) - 1)
    counterpart = starts[earlier] + np.arange(days.count) - starts[of_day]
    fits = counterpart < ends[earlier]
    covered = days.covered & days.covered[np.minimum(counterpart, ends[earlier] - 1)]
    sets = sets.where(covered[sets.days])
    return sets.where(fits[sets.days] | _in_whole_period(sets, of_day[sets.days], ends - starts))


def window(sets: DaySets, days: Days, unit: str, periods: int, back: int = 0) -> DaySets:
    """Some periods, the last of them `back` before the cell's own, and none past the cell's end."""
    of_day, starts, ends = days.periods(unit)
    own = of_day[_anchors(sets, days)]
    in_own = of_day[sets.days] == own[is_first(sets.cells).cumsum() - 1]
    cells, last_days = sets.where(in_own).edge(last=True)
    inside = own >= back
    last = own[inside] - back
    first = starts[np.maximum(last - periods + 1, 0)]
    return DaySets.ranges(cells[inside], first, np.minimum(ends[last], last_days[inside] + 1))


def reach(steps: list[Step], lengths: dict[str, int], longest: int) -> int:
    """How many years beyond the calendar the steps' days can matter.

    What the last step reads beyond the data is never used, so it needs no room.
    """
    moves = [abs(step.periods) * lengths.get(step.unit or "", longest) for step in steps]
    return 2 + min(sum(moves[:-1]) // 365, 100)


def _in_whole_period(sets: DaySets, periods: Array, lengths: Array) -> Array:
    """Marks the pairs whose cell has every day of the period that the day is in."""
    runs = (is_first(sets.cells) | is_first(periods)).nonzero()[0]
    sizes = np.diff(runs, append=len(periods))
    return np.repeat(sizes == lengths[periods[runs]], sizes)


def _anchors(sets: DaySets, days: Days) -> Array:
    """Each cell's last day within the data; or, if it has none there, its last."""
    cells, anchors = sets.edge(last=True)
    within = sets.where(days.spanned[sets.days]).edge(last=True)
    anchors[np.searchsorted(cells, within.cells)] = within.days
    return anchors
