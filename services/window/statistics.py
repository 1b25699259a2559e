"""Count, min, max, mean and root mean square of each variable, and how they add up from window to window."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from operator import mul
from struct import Struct

Figures = tuple[float, float, float, float, float]  # count, min, max, mean, rms
Statistics = dict[str, Figures]

_FIGURES = Struct("<5d")


def describe(columns: Mapping[str, Sequence[float]]) -> Statistics:
    statistics: Statistics = {}
    for name, values in columns.items():
        ordered = sorted(values)  # quicker than min and max, and the sums no longer depend on the samples' order
        count, norm = len(ordered), math.hypot(*ordered)
        if norm < 1e300:
            statistics[name] = count, ordered[0], ordered[-1], math.fsum(ordered) / count, norm / math.sqrt(count)
        else:
            statistics[name] = _pool([(1, value, value, value, abs(value)) for value in ordered])
    return statistics


def combine(parts: Sequence[Statistics]) -> Statistics:
    if len(parts) == 1:
        return parts[0]
    by_name = defaultdict(list)
    for part in parts:
        for name, figures in part.items():
            by_name[name].append(figures)
    return {name: _pool(figures) for name, figures in by_name.items()}


def _pool(parts: Iterable[Figures]) -> Figures:
    """Weighted by shares, so that no sum can overflow."""
    counts, lows, highs, means, roots = zip(*parts, strict=True)
    count, shares, root_shares = _shares(counts)
    low, high = min(lows), max(highs)
    mean, rms = sum(map(mul, means, shares)), math.hypot(*map(mul, roots, root_shares))
    return count, low, high, min(max(mean, low), high), min(rms, max(high, -low))


@lru_cache(maxsize=8)  # a window's variables mostly have the same counts
def _shares(counts: tuple[float, ...]) -> tuple[float, list[float], list[float]]:
    total = sum(counts)
    shares = [count / total for count in counts]
    return total, shares, list(map(math.sqrt, shares))


def pack(statistics: Statistics) -> bytes:
    return Struct(f"<{5 * len(statistics)}d").pack(*chain.from_iterable(statistics.values()))


def unpack(names: Sequence[str], packed: bytes) -> Statistics:
    return dict(zip(names, _FIGURES.iter_unpack(packed), strict=True))
