"""Random numbers without a generator: each is a hash of its key, so any one can be had without those before it."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Keys = NDArray[np.uint64]

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def derive(keys: Keys, counters: Integers) -> Keys:
    """Output number `counter` of the SplitMix64 sequence that starts at `key`."""
    mixed: Keys = keys + (counters + 1).astype(np.uint64) * _GOLDEN_RATIO
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


def uniform(keys: Keys, count: int) -> Floats:
    """`count` rows of numbers in [0, 1), with a column for each key."""
    return (derive(keys, np.arange(count)[:, None]) >> np.uint64(11)).astype(np.float64) / 2**53
