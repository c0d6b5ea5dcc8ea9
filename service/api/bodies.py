"""Reads a request's body only after its token has been checked, and only up to a limit."""

from typing import Annotated, Any, TypeVar

from fastapi import Depends, HTTPException, Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from ...core.errors import InputError
from ...core.validation import explain
from .access import Writer

Model = TypeVar("Model", bound=BaseModel)

MAX_BYTES = 128 << 20


async def _body(request: Request, _: Writer) -> bytes:
    too_large = HTTPException(413, f"the body is over {MAX_BYTES >> 20} MiB; send the results as several runs")
    declared = request.headers.get("Content-Length", "")
    if declared.isdecimal() and int(declared) > MAX_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BYTES:
                raise too_large
    except ClientDisconnect:
        raise InputError("the body was cut short") from None
    return bytes(body)


Body = Annotated[bytes, Depends(_body)]


def parsed(model: type[Model], body: bytes) -> Model:
    try:
        return model.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise InputError(explain(error.errors())) from None


def documented(model: type[BaseModel]) -> dict[str, Any]:
    """The OpenAPI description of a body that a route parses by itself. app.py adds the schema."""
    schema = {"$ref": f"#/components/schemas/{model.__name__}"}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
