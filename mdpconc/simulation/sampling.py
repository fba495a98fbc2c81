"""Fast random draws: one xoshiro256++ stream for each path, and Walker's alias tables."""

import numpy as np

from ..common.checks import Array
from ..common.compiled import exact_kernel

u64 = np.uint64


@exact_kernel
def seed_streams(key: Array, first_path: int, n_paths: int) -> Array:
    """Column i depends only on the four words of `key` and on the path's number (SplitMix64)."""
    streams = np.empty((4, n_paths), u64)
    for word in range(4):
        for i in range(n_paths):
            z = key[word] + u64(first_path + i) * u64(0x9E3779B97F4A7C15)
            z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
            z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
            streams[word, i] = z ^ (z >> u64(31))
    return streams


@exact_kernel
def next_bits(a: u64, b: u64, c: u64, d: u64) -> tuple[u64, u64, u64, u64, u64]:
    """64 random bits, then the stream's new state (Blackman and Vigna's xoshiro256++)."""
    total = a + d
    bits = ((total << u64(23)) | (total >> u64(41))) + a
    c, d = c ^ a, d ^ b
    return bits, a ^ d, b ^ c, c ^ (b << u64(17)), (d << u64(45)) | (d >> u64(19))


@exact_kernel
def alias_tables(
    offsets: Array, probability: Array, next_state: Array, reward: Array
) -> tuple[Array, Array]:
    """Give each row 2**k slots of equal chance, each split between at most two outcomes.

    A row's handle is ``first slot << 6 | k``. A slot is four words, half a cache line: the
    threshold for its first outcome, both next states, and the two rewards.
    """
    handles, n_slots, widest = np.empty(offsets.size - 1, u64), 0, 1
    for row in range(handles.size):
        k = 0
        while 1 << k < offsets[row + 1] - offsets[row]:
            k += 1
        handles[row], n_slots, widest = n_slots << 6 | k, n_slots + (1 << k), max(widest, 1 << k)
    slots = np.zeros(4 * n_slots, u64)
    rewards = slots.view(np.float64)
    share, short, tall = np.empty(widest), np.empty(widest, np.int64), np.empty(widest, np.int64)
    for row in range(handles.size):
        begin, n = offsets[row], offsets[row + 1] - offsets[row]
        first, width = np.int64(handles[row]) >> 6, 1 << (np.int64(handles[row]) & 63)
        n_short = n_tall = 0
        for j in range(width):
            share[j] = probability[begin + j] * width if j < n else 0.0
            if share[j] < 1:
                short[n_short], n_short = j, n_short + 1
            else:
                tall[n_tall], n_tall = j, n_tall + 1
        while n_short + n_tall:
            if n_short:
                n_short -= 1
                j = other = short[n_short]
            else:
                n_tall -= 1
                j = other = tall[n_tall]
            at = 4 * (first + j)
            if share[j] < 1 and n_tall:  # otherwise the slot is full, up to rounding
                other = tall[n_tall - 1]
                slots[at] = u64(share[j] * 2.0**64)
                share[other] -= 1 - share[j]
                if share[other] < 1:
                    short[n_short], n_short, n_tall = other, n_short + 1, n_tall - 1
            for side, outcome in enumerate((min(j, n - 1), other)):
                slots[at + 1] |= u64(next_state[begin + outcome]) << u64(32 * side)
                rewards[at + 2 + side] = reward[begin + outcome]
    return handles, slots


@exact_kernel
def pick(handle: u64, bits: u64, slots: Array) -> tuple[u64, u64]:
    """The next state that these random bits choose, and where its reward lies in `slots`."""
    k = handle & u64(63)
    at = u64(4) * ((handle >> u64(6)) + ((bits >> u64(1)) >> (u64(63) - k)))
    side = u64((bits << k) >= slots[at])
    return (slots[at + u64(1)] >> (u64(32) * side)) & u64(0xFFFFFFFF), at + u64(2) + side
