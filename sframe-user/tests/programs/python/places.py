"""Goes to the places that its arguments name, and prints Python's own account of each.

`places.py hit PLACE...` visits them in turn, and calls getppid in each.
`places.py park PLACE...` leaves a thread blocked in each.
It waits for a line of input at its start, and before it hits `deep`. It ends with its input.
"""
import os
import sys
import threading

sys.setrecursionlimit(5000)
never, _ = os.pipe()
reached = threading.Semaphore(0)


def tell(frame):
    chain = []
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        chain.append(f"{name}  {code.co_filename}:{frame.f_lineno}")
        frame = frame.f_back
    os.write(1, ("\t".join([str(threading.get_native_id())] + chain) + "\n").encode())
    reached.release()


def here(*_):
    return tell(sys._getframe()) or (os.getppid() if sys.argv[1] == "hit" else os.read(never, 1))


def method():
    class Job:
        def __init__(self, is_last):
            if is_last:
                self.run

        @property
        def run(self):
            return here()

    # Once this call is hot, 3.13 puts a frame of its own under __init__.
    for turn in range(100):
        Job(turn == 99)


def through_c():
    list(map(lambda _: sorted([1], key=here), [1]))


def generators():
    def inner():
        yield 1
        yield here()

    def outer():
        yield from inner()

    for _ in outer():
        pass


def handler():
    try:
        raise KeyError
    except KeyError:
        [
            here()
            for _ in range(1)
        ]


def wide_names():
    source = "class Größe:\n def 計算(self):\n\n  here()\nGröße().計算()"
    exec(compile(source, "/nowhere/\U0001f40d.py", "exec"), {"here": here, "__name__": "it"})


def long_function():
    exec(compile("x = here\n" * 6000 + "\n" * 300 + "here()", "long.py", "exec"), {"here": here})


def deep(depth=900):
    return deep(depth - 1) if depth else here()


def deep_through_c(depth=150):
    return sorted([depth - 1], key=deep_through_c)[0] if depth else here()


def thread():
    worker = threading.Thread(target=through_c)
    worker.start()
    worker.join()


def fork():
    child = os.fork()
    if child == 0:
        generators()
        os._exit(0)
    os.waitpid(child, 0)
    reached.release()


def task():
    import asyncio

    async def inner():
        await asyncio.sleep(0)
        here()

    async def outer():
        await inner()

    async def main():
        await asyncio.gather(outer(), asyncio.sleep(0))

    asyncio.run(main())


def greenlets():
    from greenlet import greenlet

    def second():
        one.switch()
        through_c()

    def first():
        two.switch()
        two.switch()

    one, two = greenlet(first), greenlet(second)
    one.switch()


print("ready", file=sys.stderr, flush=True)
sys.stdin.readline()
for place in map(globals().get, sys.argv[2:]):
    if sys.argv[1] == "hit":
        if place is deep:
            print("paused", file=sys.stderr, flush=True)
            sys.stdin.readline()
        place()
    else:
        threading.Thread(target=place, daemon=True).start()
    reached.acquire()
print("done", file=sys.stderr, flush=True)
sys.stdin.read()
