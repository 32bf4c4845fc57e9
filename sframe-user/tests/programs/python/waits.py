"""Spends time in a long C call without the GIL, in a callback from C, and in a wait."""
import ctypes
import time
import zlib


def pack(data=bytes(range(256)) * 40000):
    zlib.compress(data)


def compare(left, right):
    return sum(range(2000)) * 0


def order():
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 200)(), 200, 4, callback)


def nap():
    time.sleep(0.2)


for work in pack, order:
    end = time.process_time() + 0.3
    while time.process_time() < end:
        work()
nap()
