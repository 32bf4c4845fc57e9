"""Makes small calls of every kind, for so many seconds of CPU time. Tests know who calls whom."""
import sys
import time


def leaf(n):
    return n


def other_leaf(n):
    return -n


def plain(n):
    return leaf(n) + leaf(n)


def key(n):
    return other_leaf(n)


def through_c(n):
    return sorted((n, 1), key=key)


def mapped(n):
    return through_c(n)


def twice_through_c(n):
    return list(map(mapped, (n,)))


def produce(n):
    yield plain(n)
    yield n


def delegate(n):
    yield from produce(n)


def consume(n):
    for _ in delegate(n):
        leaf(n)


def fail(n):
    raise KeyError(n)


def catch(n):
    try:
        fail(n)
    except KeyError:
        other_leaf(n)


class Box:
    def __init__(self, n):
        self.n = leaf(n)

    def __add__(self, n):
        return plain(n)


def operate(n):
    return Box(n) + n


def recurse(n):
    return recurse(n - 1) if n else twice_through_c(n)


def main(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        for n in range(200):
            through_c(n)
            consume(n)
            catch(n)
            operate(n)
            recurse(n % 4)


main(float(sys.argv[1]))
