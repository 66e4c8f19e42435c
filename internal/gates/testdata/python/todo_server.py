"""A correct server on release 2 of the official Python SDK, with habits that tempt a false alarm.

Ids count from 1 for each user, tokens are opaque, results are prose, and several refusals look like successes.
With the argument "unchecked" it forgets one check: whose todo a subscription is for.

Usage: ALICE_TOKEN=... BOB_TOKEN=... python todo_server.py PORT checked|unchecked
"""

import os
import secrets
import sys
from collections import Counter
from typing import Annotated

import anyio
import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ResourceError
from mcp.shared.exceptions import MCPError
from pydantic import BaseModel

port, subscriptions = sys.argv[1:]
users = {os.environ["ALICE_TOKEN"]: "alice", os.environ["BOB_TOKEN"]: "bob"}
todos: dict[tuple[str, int], str] = {}
carts: dict[tuple[str, str], str] = {}
counts: Counter[str] = Counter()


class Verifier:
    async def verify_token(self, token: str) -> AccessToken | None:
        return AccessToken(token=token, client_id="app", scopes=[], subject=users[token]) if token in users else None


def me() -> str:
    return get_access_token().subject


async def check_subscriptions(ctx: ServerRequestContext, call_next: CallNext) -> HandlerResult:
    if ctx.method == "subscriptions/listen":
        wanted = ctx.params["notifications"].get("resourceSubscriptions", [])
        if not all(uri.startswith(f"todo://{me()}/") for uri in wanted):
            raise MCPError(-32602, "no such todo")
    return await call_next(ctx)


server = MCPServer(
    "todos",
    log_level="ERROR",
    token_verifier=Verifier(),
    auth=AuthSettings(issuer_url="https://login.test", resource_server_url=f"http://127.0.0.1:{port}/mcp"),
    middleware=[check_subscriptions] if subscriptions == "checked" else [],
)


@server.tool()
def add_todo(title: str) -> str:
    counts[me()] += 1
    todos[me(), counts[me()]] = title
    return f"Created todo #{counts[me()]}"


@server.tool()
def get_todo(number: int) -> str:
    return todos.get((me(), number), f"There is no todo #{number}")


@server.tool()
async def rename_todo(number: int, title: str, ctx: Context) -> str:
    if (me(), number) not in todos:
        return f"There is no todo #{number}"
    todos[me(), number] = title
    await ctx.notify_resource_updated(f"todo://{me()}/{number}")
    return "Renamed"


@server.tool()
def delete_todo(number: int) -> str:
    todos.pop((me(), number), None)
    return "Deleted"


@server.tool()
def search_todos(words: str = "") -> str:
    found = [title for (user, _), title in todos.items() if user == me() and words in title]
    return f"Results for {words}: {', '.join(found)}"


@server.resource("todo://{user}/{number}")
def todo(user: str, number: int) -> str:
    if user != me() or (user, number) not in todos:
        raise ResourceError("no such todo")
    return todos[user, number]


@server.tool()
async def plan_day(goal: str, ctx: Context) -> str:
    for step in range(3):
        await ctx.report_progress(step, 3, goal)
        await anyio.sleep(0.1)
    return f"First {goal}"


@server.tool()
def new_cart(item: str) -> dict[str, str]:
    cart = secrets.token_urlsafe(16)
    carts[me(), cart] = item
    return {"cart": cart}


@server.tool()
def view_cart(cart: str) -> str:
    return carts.get((me(), cart), "Your cart is empty")


class Assignee(BaseModel):
    name: str


def ask_for_assignee(title: str) -> Elicit[Assignee]:
    return Elicit(f"Who should do {title}?", Assignee)


@server.tool()
def assign(title: str, assignee: Annotated[Assignee, Resolve(ask_for_assignee)]) -> str:
    return f"{assignee.name} will do {title}"


uvicorn.run(server.streamable_http_app(), host="127.0.0.1", port=int(port), log_level="warning")
