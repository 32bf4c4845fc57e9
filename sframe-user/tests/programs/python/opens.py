"""Fails to open one file of settings, among many other opens."""


def attempt(path):
    try:
        open(path, "rb").close()
    except OSError:
        pass


def load_settings():
    attempt("/nowhere/app.conf")


for turn in range(1000):
    attempt("/dev/null")
    attempt("/nowhere/app.txt")
    if turn == 500:
        load_settings()
