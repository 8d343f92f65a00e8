"""A WSGI application that serves the files in the directory $PAGES."""

import os
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

PAGES = os.environ["PAGES"]


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    with open(f"{PAGES}/{os.path.basename(environ['PATH_INFO'])}", "rb") as file:
        body = file.read()
    start_response("200 OK", [("Content-Type", "text/plain"), ("Content-Length", str(len(body)))])
    return [body]
