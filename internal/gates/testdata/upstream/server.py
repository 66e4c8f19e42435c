"""FastMCP's from_openapi in front of an API that checks each user's own key."""

import os
from pathlib import Path

import httpx2
import yaml
from fastmcp import FastMCP
from fastmcp.server.middleware.caching import ResponseCachingMiddleware

server = FastMCP.from_openapi(
    yaml.safe_load(Path("api.yaml").read_text()),
    client=httpx2.AsyncClient(base_url=os.environ["API_URL"]),
)
if os.environ.get("RESPONSE_CACHE"):
    server.add_middleware(ResponseCachingMiddleware())
host, port = os.environ["ADDRESS"].split(":")
server.run("http", host=host, port=int(port), stateless_http=True, show_banner=False)
