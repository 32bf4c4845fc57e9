"""Calls getppid with its own frames damaged in one way after another. For CPython 3.11."""
import ctypes
import os
import sys

FRAME_IN_OBJECT, CODE, PREVIOUS, LENGTH = 24, 32, 48, 16


def word(address):
    return ctypes.c_uint64.from_address(address)


def spoil(choose):
    frame = word(id(sys._getframe()) + FRAME_IN_OBJECT).value
    address, value = choose(frame)
    cell = word(address)
    kept, cell.value = cell.value, value
    os.getppid()
    cell.value = kept


def named_at_length():
    spoil(lambda _: (id(named_at_length.__code__.co_qualname) + LENGTH, 1 << 62))


print("ready", file=sys.stderr, flush=True)
sys.stdin.readline()
spoil(lambda frame: (frame + PREVIOUS, frame))
spoil(lambda frame: (frame + PREVIOUS, 8))
spoil(lambda frame: (word(frame + PREVIOUS).value + CODE, id(sys)))
named_at_length()
os.getppid()
