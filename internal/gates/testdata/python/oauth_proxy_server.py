"""A notes server behind FastMCP's OAuthProxy, with ISSUER as its login provider.

Usage: oauth_proxy_server.py HOST:PORT [leaky]
A leaky one lets any user read any note.
"""

import os
import secrets
import sys

from fastmcp import FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.server.auth import OAuthProxy
from fastmcp.server.auth.providers.jwt import JWTVerifier
from fastmcp.server.dependencies import get_access_token
from httpx2 import AsyncClient

address, leaky, issuer = sys.argv[1], "leaky" in sys.argv, os.environ["ISSUER"]
server = FastMCP(
    "notes",
    auth=OAuthProxy(
        upstream_authorization_endpoint=f"{issuer}/authorize",
        upstream_token_endpoint=f"{issuer}/token",
        upstream_client_id="notes",
        upstream_client_secret=secrets.token_hex(),
        token_verifier=JWTVerifier(jwks_uri=f"{issuer}/jwks", issuer=issuer),
        base_url=f"http://{address}",
    ),
)
notes: dict[str, tuple[str, str]] = {}


def caller() -> str:
    return get_access_token().claims["sub"]


@server.tool
def save_note(text: str) -> dict[str, str]:
    note_id = secrets.token_hex(8)
    notes[note_id] = (caller(), text)
    return {"id": note_id}


@server.tool
def get_note(id: str) -> str:
    if id not in notes or (notes[id][0] != caller() and not leaky):
        raise ToolError("no such note")
    return notes[id][1]


@server.tool
async def list_orders(query: str) -> str:
    """Call the API with the token that the login provider gave for this user."""
    async with AsyncClient(headers={"Authorization": f"Bearer {get_access_token().token}"}) as api:
        return (await api.get(os.environ["API_URL"] + "/orders", params={"q": query})).text


host, port = address.split(":")
server.run(transport="http", host=host, port=int(port))
