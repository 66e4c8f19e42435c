"""A notes server on the official Python SDK. Sessions and tasks are left to the SDK.

Usage: python notes_server.py PORT ISSUER JWKS_URL
"""

import sys
import uuid
from typing import Any

import anyio
import jwt
import uvicorn
from mcp import types
from mcp.server.auth.middleware.bearer_auth import BearerAuthBackend, RequireAuthMiddleware
from mcp.server.auth.provider import AccessToken
from mcp.server.experimental.task_context import ServerTaskContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.authentication import AuthenticationMiddleware
from starlette.routing import Route

port, issuer, jwks_url = sys.argv[1:]
keys = jwt.PyJWKClient(jwks_url)
notes: dict[tuple[str, str], str] = {}
server = Server("notes")
server.experimental.enable_tasks()


class UserToken(AccessToken):
    """Older releases have no field for the subject."""

    subject: str | None = None


class Verifier:
    async def verify_token(self, token: str) -> AccessToken | None:
        try:
            key = keys.get_signing_key_from_jwt(token)
            claims = jwt.decode(token, key, algorithms=["RS256"], audience="https://notes.test", issuer=issuer)
        except jwt.PyJWTError:
            return None
        return UserToken(token=token, client_id="notes-app", scopes=[], subject=claims["sub"])


def tool(name: str, argument: str, **more: object) -> types.Tool:
    return types.Tool(name=name, inputSchema={"type": "object", "properties": {argument: {"type": "string"}}}, **more)


def say(text: str, **more: object) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], **more)


@server.list_tools()
async def list_tools() -> list[types.Tool]:
    as_task = types.ToolExecution(taskSupport="required")
    return [tool("save_note", "text"), tool("get_note", "id"), tool("export_notes", "label", execution=as_task)]


@server.call_tool()
async def call_tool(name: str, arguments: dict[str, Any]) -> types.CallToolResult | types.CreateTaskResult:
    user = server.request_context.request.user.access_token.subject
    if name == "save_note":
        note_id = str(uuid.uuid4())
        notes[user, note_id] = arguments["text"]
        return say(note_id, structuredContent={"id": note_id})
    if name == "get_note":
        text = notes.get((user, arguments["id"]))
        return say("no such note", isError=True) if text is None else say(text)

    async def export(_: ServerTaskContext) -> types.CallToolResult:
        await anyio.sleep(1)
        return say(f"Exported {arguments['label']}")

    return await server.request_context.experimental.run_task(export)


sessions = StreamableHTTPSessionManager(server)
app = Starlette(
    routes=[Route("/mcp", RequireAuthMiddleware(sessions.handle_request, required_scopes=[]))],
    middleware=[Middleware(AuthenticationMiddleware, backend=BearerAuthBackend(Verifier()))],
    lifespan=lambda _: sessions.run(),
)
uvicorn.run(app, host="127.0.0.1", port=int(port), log_level="warning")
