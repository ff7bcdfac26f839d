"""Read a request, and do its work on a thread for as long as its caller waits."""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl

from fastapi import Request
from pydantic import BaseModel, ValidationError, WithJsonSchema
from pydantic_core import from_json
from starlette.datastructures import UploadFile

from mtkit.server.downloads import Downloads
from mtkit.server.limits import TEXTS, Refusal
from mtkit.server.service import Service
from mtkit.util.progress import Task

Fields = TypeVar("Fields", bound=BaseModel)
Result = TypeVar("Result")
Upload = Annotated[Any, WithJsonSchema({"type": "string", "format": "binary"})]

CALLER_LEFT = 499  # nginx's status for it. It shows in the metrics alone
_LONGEST_NAME = 200
_NOT_IN_A_NAME = r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"  # controls, also of direction


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def downloads_of(request: Request) -> Downloads:
    downloads: Downloads = request.app.state.downloads
    return downloads


async def read_fields(request: Request) -> dict[str, Any]:
    """Read the query, and a body that is JSON or a form. A repeated field is a list."""
    kind, body = request.headers.get("content-type", "").lower(), await request.body()
    pairs: list[tuple[str, Any]] = list(request.query_params.multi_items())
    stated = {}
    try:
        if kind.startswith("multipart/"):
            pairs += (await request.form(max_files=1, max_fields=TEXTS + 20)).multi_items()
        elif body and ("json" in kind or body.startswith(b"{")):
            stated = from_json(body, allow_inf_nan=False)
        else:
            pairs += parse_qsl(body.decode(), keep_blank_values=True, errors="strict")
    except ValueError:
        raise Refusal(400, "The body is neither valid JSON nor a form in UTF-8.") from None
    if not isinstance(stated, dict):
        raise Refusal(400, "The body must be a JSON object.")
    lists: dict[str, list[Any]] = {}
    for name, value in pairs:
        lists.setdefault(name, []).append(value)
    given = {name: value for name, value in stated.items() if value is not None}
    return {
        name: values[0] if len(values) == 1 else values for name, values in lists.items()
    } | given


async def read_upload(file: Upload, name: str = "") -> tuple[str, bytes]:
    """Give an uploaded file's name, without its folders, and its content."""
    if not isinstance(file, UploadFile):
        raise Refusal(400, "Invalid request: file must be a file in a multipart form.")
    content = await file.read()
    await file.close()
    name = re.split(r"[/\\]", name or file.filename or "")[-1][-_LONGEST_NAME:]
    return re.sub(_NOT_IN_A_NAME, "_", name), content


def checked(schema: type[Fields], fields: dict[str, Any]) -> Fields:
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        raise Refusal(400, f"Invalid request: {problem['loc'][0]}: {problem['msg']}.") from None


def described(schema: type[BaseModel], *kinds: str) -> dict[str, Any]:
    """Describe a body for OpenAPI, which sees no body that a route reads by itself."""
    kinds = kinds or ("application/json", "application/x-www-form-urlencoded")
    body = schema.model_json_schema(ref_template="{model}")
    parts = body.pop("$defs", {})
    for each in body["properties"].values():  # a reference would not hold inside OpenAPI's document
        if name := each.get("items", {}).get("$ref"):
            each["items"] = parts[name]
    return {"requestBody": {"content": {kind: {"schema": body} for kind in kinds}}}


async def while_awaited(request: Request, work: Callable[[Task], Result]) -> Result:
    """Do the work on a thread, unless its caller leaves first."""
    task = Task("")

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        task.is_abandoned = True

    watcher = asyncio.create_task(watch())
    try:
        return await on_a_thread(request, work, task)
    finally:
        watcher.cancel()


async def on_a_thread(
    request: Request, work: Callable[[Task], Result], task: Task | None = None
) -> Result:
    """Do the work on a thread, unless the server stops first."""
    task = task or Task("")

    def run() -> Result:
        try:
            return work(task)
        except CancelledError:
            raise Refusal(CALLER_LEFT, "The caller has left.") from None

    threads: Executor = request.app.state.threads
    try:
        return await asyncio.wrap_future(threads.submit(run))
    finally:
        task.is_abandoned = True
