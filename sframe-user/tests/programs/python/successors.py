"""Compiles, runs and frees 1,000 functions, which mostly get each other's addresses."""
import os
import sys

print("ready", file=sys.stderr, flush=True)
sys.stdin.readline()
for n in range(1000):
    # In turn, only the name changes, only the file, or only the line.
    name, file, blank = (n + 2) // 3, (n + 1) // 3, n // 3 % 7
    source = f"def f{name:04}():\n" + "\n" * blank + f" os.getppid()\nf{name:04}()"
    names = {"os": os}
    exec(compile(source, f"s{file:04}.py", "exec"), names)
    names.clear()
