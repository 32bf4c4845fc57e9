"""Python workloads: `calls`, `mail`, `unparse`, or `serve WORKERS [--wait]`."""
import ast
import email.policy
import os
import socket
import subprocess
import sys
import tokenize
from typing import Callable, Iterable


def calls() -> None:
    """Small functions, some of them called from C."""
    def descend(depth: int) -> int:
        if depth % 4 == 0 and depth:
            return max([depth - 1], key=descend)
        return descend(depth - 1) + 1 if depth else 0

    while True:
        descend(12)


def mail() -> None:
    """The standard library's own code, with stacks of distinct functions."""
    text = "From: A <a@example.com>\nTo: b@example.com\nContent-Type: text/plain\n\nHello\n"
    while True:
        email.message_from_string(text, policy=email.policy.default).items()


def unparse() -> None:
    """The same, with deep recursion."""
    with tokenize.open(ast.__file__) as file:
        tree = ast.parse(file.read())
    while True:
        getattr(ast, "unparse", ast.dump)(tree)


def application() -> Callable[..., Iterable[bytes]]:
    import flask

    app = flask.Flask(__name__)
    page = "{% for n in rows %}<li>{{ n }}: {{ n * n }}</li>{% endfor %}"
    app.add_url_rule("/", "index", lambda: flask.render_template_string(page, rows=range(200)))
    return app


def serve(workers: str, wait: str = "") -> None:
    """Sends 4,000 requests to Flask under gunicorn. Then it can print a line, and wait for one."""
    from concurrent.futures import ThreadPoolExecutor

    listener = socket.create_server(("127.0.0.1", 0))
    command = [sys.executable, "-B", "-m", "gunicorn", "--preload", "--log-level=error"]
    command += ["--workers", workers, "--bind", f"fd://{listener.fileno()}"]
    command += ["--chdir", os.path.dirname(__file__), "scripts:application()"]

    def ask(_: int) -> None:
        with socket.create_connection(listener.getsockname()) as connection:
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert b"200 OK" in connection.makefile("rb").read()

    with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
        try:
            with ThreadPoolExecutor(2 * int(workers)) as pool:
                list(pool.map(ask, range(4000)))
            if wait:
                print(flush=True)
                sys.stdin.readline()
        finally:
            server.terminate()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
