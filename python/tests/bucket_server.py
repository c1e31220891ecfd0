"""A server on loopback that speaks the part of the GCS XML API that we use, and injects faults.

A plain `GET /bucket/key` makes it a web server too.
"""

import hashlib
import random
import re
import threading
import time
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.sax.saxutils import escape

FAULTS = ("429", "500", "503", "short", "closed", "stalled")
PAGE = 3


class BucketServer(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 2048

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.objects = {}
        self.uploads = {}
        self.token = None
        self.has_ranges = True
        self.fault = lambda method, path: None
        self.injected = []
        self.served = []
        self.address = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def put(self, key, data):
        self.objects[key] = data, f'"{hashlib.md5(data).hexdigest()}"'

    def put_folder(self, folder, prefix):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())

    def fail_a_share(self, share, kinds=FAULTS):
        rng = random.Random(0)
        self.fault = lambda *_: rng.choice(kinds) if rng.random() < share else None

    def bytes_served(self):
        """Since the last call."""
        served, self.served = self.served, []
        return sum(stop - start for _, start, stop in served)

    def handle_error(self, request, client_address):
        """Clients hang up on requests that they no longer need."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle_any(self):
        server, url = self.server, urllib.parse.urlsplit(self.path)
        key = urllib.parse.unquote(url.path[1:])
        query = dict(urllib.parse.parse_qsl(url.query, keep_blank_values=True))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.fault = server.fault(self.command, key)
        if self.fault:
            server.injected.append(self.fault)
        if self.fault in ("closed", "stalled"):
            time.sleep(2 if self.fault == "stalled" else 0)
            self.close_connection = True
        elif self.fault == "sign-in page":
            self.answer(200, b"<html>Please sign in</html>" * 99, Content_Type="text/html")
        elif self.fault and self.fault.isdigit():
            self.error(int(self.fault), "SlowDown")
        elif server.token and self.headers["Authorization"] != f"Bearer {server.token}":
            self.error(403, "AccessDenied")
        elif not key.startswith("bucket"):
            self.error(404, "NoSuchBucket")
        elif "list-type" in query:
            self.list(query)
        elif self.command in ("GET", "HEAD"):
            self.get(key)
        else:
            self.change(key, query, body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_any

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.fault == "short":
            body, self.close_connection = body[: len(body) // 2], True
        if self.command != "HEAD":
            self.wfile.write(body)

    def error(self, status, code):
        # Real services repeat parts of the request like this.
        details = escape(self.headers.get("Authorization", ""))
        self.answer(
            status, f"<Error><Code>{code}</Code><Details>{details}</Details></Error>".encode()
        )

    def get(self, key):
        if key not in self.server.objects:
            return self.error(404, "NoSuchKey")
        data, etag = self.server.objects[key]
        headers = {"ETag": etag, "Last_Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}
        start, stop, status = 0, len(data), 200
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if asked and self.server.has_ranges:
            start, stop, status = int(asked[1]), min(int(asked[2]) + 1, stop), 206
            if start >= len(data):
                return self.error(416, "InvalidRange")
            headers["Content_Range"] = f"bytes {start}-{stop - 1}/{len(data)}"
        if self.command == "GET":
            self.server.served.append((key, start, stop))
        self.answer(status, memoryview(data)[start:stop], **headers)

    def list(self, query):
        prefix, items = query.get("prefix", ""), {}
        for key, (data, etag) in list(self.server.objects.items()):
            name = key.removeprefix("bucket/")
            folder, slash, _ = name[len(prefix) :].partition("/")
            if not name.startswith(prefix):
                continue
            if slash and "delimiter" in query:
                name = f"{prefix}{folder}/"
                items[name] = f"<CommonPrefixes><Prefix>{escape(name)}</Prefix></CommonPrefixes>"
            else:
                items[name] = (
                    f"<Contents><Key>{escape(name)}</Key><Size>{len(data)}</Size><ETag>{etag}</ETag>"
                    "<LastModified>2026-01-01T00:00:00.000Z</LastModified></Contents>"
                )
        names = sorted(name for name in items if name > query.get("continuation-token", ""))
        page = "".join(sorted(items[name] for name in names[:PAGE]))
        if len(names) > PAGE:
            page += f"<NextContinuationToken>{escape(names[PAGE - 1])}</NextContinuationToken>"
        self.answer(200, f"<ListBucketResult>{page}</ListBucketResult>".encode())

    def change(self, key, query, body):
        server, upload = self.server, query.get("uploadId")
        if "uploads" in query:
            upload = f"{random.getrandbits(64):x}"
            server.uploads[upload] = {}
            return self.answer(200, f"<Result><UploadId>{upload}</UploadId></Result>".encode())
        if upload and upload not in server.uploads:
            return self.error(404, "NoSuchUpload")
        if self.command == "DELETE":
            (server.uploads if upload else server.objects).pop(upload or key, None)
            return self.answer(204)
        if self.command == "POST":
            parts = server.uploads.pop(upload)
            server.put(key, b"".join(part for _, part in sorted(parts.items())))
            return self.answer(200, b"<Result><ETag>whole</ETag></Result>")
        if upload:
            server.uploads[upload][int(query["partNumber"])] = body
        else:
            server.put(key, body)
        self.answer(200, ETag='"part"')
