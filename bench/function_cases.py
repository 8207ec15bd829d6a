"""The functions that `suite_functions.py` times."""

import math

import numpy as np


def networks(number):
    """Small networks that scale `x` under every kind of jump. `number` makes their constants.

    Numba needs float32 constants to keep `x` float32 in a loop. Everything else takes Python's own.
    """
    two, three, growth = number(2), number(3), number(1.5)

    def for_break(x):
        for step in range(8):
            if step > 5:
                x *= three
                break
            x = x * two
        return x

    def for_continue(x):
        for step in range(8):
            if step > 5:
                x *= three
                continue
            x = x * two
        return x

    def for_both(x):
        for step in range(8):
            if step < 3:
                step *= 2
                continue
            if step > 5:
                x *= three
                break
            x = x * two
        return x

    def nested_for(x):
        for _ in range(3):
            for step in range(5):
                if step > 3:
                    x *= two
                    break
                x = x * growth
        return x

    def while_break(x):
        step = 0
        while step < 5:
            if step > 3:
                x *= two
                break
            x = x * growth
            step += 1
        return x

    def while_continue(x):
        step = 0
        while step < 5:
            if step > 3:
                x *= two
                step += 1
                continue
            x = x * growth
            step += 1
        return x

    def while_for(x):
        step = 0
        while step < 5:
            if step > 3:
                for extra in range(3):
                    if extra > 1:
                        break
                    x *= two
                step += 1
                continue
            x = x * growth
            step += 1
        return x

    def empty_branch(x):
        step = 0
        while step < 5:
            if step > 3:
                pass
            else:
                x = x * growth
            step += 1
        return x

    def until_large(x):
        while abs(x).max() < 100:
            x = x * growth + two
        return x

    cases = [for_break, for_continue, for_both, nested_for, while_break, while_continue, while_for, empty_branch]
    return {case.__name__: case for case in [*cases, until_large]}


def numba_until_large(x):
    while np.abs(x).max() < 100:
        x = x * np.float32(1.5) + np.float32(2)
    return x


def running_sum(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i]
    return total


def smooth(x, out):
    level = x[0]
    for i in range(len(x)):
        level = 0.9 * level + 0.1 * x[i]
        out[i] = level


def histogram(values, counts):
    for value in values:
        counts[value] += 1


def peaks(x):
    count = 0
    for i in range(1, len(x) - 1):
        if x[i - 1] < x[i] and x[i] > x[i + 1]:
            count += 1
    return count


def blur(image, out):
    rows, columns = image.shape
    for i in range(1, rows - 1):
        for j in range(1, columns - 1):
            out[i, j] = (image[i - 1, j] + image[i + 1, j] + image[i, j - 1] + image[i, j + 1]) * 0.25


def common_subsequence(a, b, table):
    for i in range(len(a)):
        for j in range(len(b)):
            if a[i] == b[j]:
                table[i + 1, j + 1] = table[i, j] + 1
            else:
                table[i + 1, j + 1] = max(table[i, j + 1], table[i + 1, j])
    return table[-1, -1]


def search(ordered, wanted, found):
    for k in range(len(wanted)):
        low, high = 0, len(ordered)
        while low < high:
            middle = (low + high) // 2
            if ordered[middle] < wanted[k]:
                low = middle + 1
            else:
                high = middle
        found[k] = low


def nearest(points, centres, labels):
    for i in range(points.shape[0]):
        best = math.inf
        for c in range(centres.shape[0]):
            distance = 0.0
            for d in range(points.shape[1]):
                distance += (points[i, d] - centres[c, d]) ** 2
            if distance < best:
                best = distance
                labels[i] = c


def scalar_loops():
    """Each function with its arguments."""
    rng = np.random.default_rng(0)
    x, image, count = rng.normal(size=200_000), rng.random((400, 400)), 20_000
    return {
        running_sum: (x,),
        smooth: (x, np.zeros_like(x)),
        histogram: (rng.integers(0, 1000, 200_000), np.zeros(1000, np.int64)),
        peaks: (x,),
        blur: (image, np.zeros_like(image)),
        common_subsequence: (*rng.integers(0, 20, (2, 400)), np.zeros((401, 401), np.int64)),
        search: (np.sort(x), x[:count].copy(), np.zeros(count, np.int64)),
        nearest: (rng.random((2000, 8)), rng.random((16, 8)), np.zeros(2000, np.int64)),
    }
