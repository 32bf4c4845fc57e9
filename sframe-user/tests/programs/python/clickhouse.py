"""Puts ClickHouse's embedded engine behind as much of its HTTP interface as the Collector uses."""

import http.server
import json
import os
import struct
import urllib.parse

from chdb import session

engine = session.Session("database")


def text(value):
    data = value.encode()
    length, size = len(data), b""
    while length > 127:
        size, length = size + bytes([length & 127 | 128]), length >> 7
    return size + bytes([length]) + data


def native(answer):
    """One block, as a server sends it to a client that has told its revision."""
    block = b"\1\0\2\xff\xff\xff\xff\0" + bytes([len(answer["meta"]), len(answer["data"])])
    for at, column in enumerate(answer["meta"]):
        block += text(column["name"]) + text(column["type"]) + b"\0"
        layout = {"UInt8": "<B", "UInt32": "<I"}.get(column["type"])
        for row in answer["data"]:
            block += struct.pack(layout, row[at]) if layout else text(row[at])
    return block


class Handler(http.server.BaseHTTPRequestHandler):
    def body(self):
        if "Content-Length" in self.headers:
            return self.rfile.read(int(self.headers["Content-Length"]))
        data = b""
        while length := int(self.rfile.readline(), 16):
            data += self.rfile.read(length + 2)[:-2]
        self.rfile.readline()
        return data

    def answer(self, options, body):
        if "query" in options:
            with open("rows", "wb") as rows:
                rows.write(body)
            insert = options["query"].replace("FORMAT Native", "FROM INFILE 'rows' FORMAT Native")
            engine.query(insert)
            if os.path.exists("lose-an-answer"):
                os.remove("lose-an-answer")
                raise RuntimeError("the rows are in, but the answer is lost")
            return b""
        if options.get("default_format") != "Native":
            given = {key[6:]: it for key, it in options.items() if key.startswith("param_")}
            return engine.query(body.decode(), "TabSeparated", params=given).bytes()
        answer = engine.query(body.decode(), "JSONCompact").bytes()
        return native(json.loads(answer)) if answer else b""

    def do_POST(self):
        options = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
        try:
            status, answer = 200, self.answer(options, self.body())
        except RuntimeError as error:
            status, answer = 500, str(error).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(answer))
        self.end_headers()
        self.wfile.write(answer)


server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
