"""The OpenAPI document, made from the tables of routes and errors. It names no tool, so it needs no token."""

from typing import Any

from pydantic.json_schema import models_json_schema

from codetools.service.replies import ERRORS
from codetools.service.routes import ENDPOINTS, Endpoint

_AT = "#/components/schemas/"
_TEXT, _FLAG, _NUMBER, _OBJECT = ({"type": name} for name in ("string", "boolean", "number", "object"))


def _object(optional: dict[str, Any] | None = None, /, **properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties | (optional or {}), "required": list(properties)}


def _or_null(schema: dict[str, Any]) -> dict[str, Any]:
    return schema | {"type": [schema["type"], "null"]}


def _about(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return schema | {"description": description}


def _list(items: Any) -> dict[str, Any]:
    return {"type": "array", "items": items}


_CALL = {"$ref": f"{_AT}Call"}
_CALLS = _list(_CALL)
_DECIDED = _object(
    asked=_about("The arguments before any edit.", _OBJECT),
    foreseen_as=_about("The id that the call had while it was only foreseen.", _or_null(_TEXT)),
)
_TYPES = _OBJECT | {"additionalProperties": _TEXT}
_REPLIES = {
    "Health": _object(status=_TEXT),
    "Caller": _object(role=_TEXT, owner=_or_null(_TEXT)),
    "Store": _object(durable=_FLAG, process=_or_null(_TEXT)),
    "Tools": _list(_object(name=_TEXT, description=_TEXT, parameters=_TYPES, input_schema=_OBJECT)),
    "Matches": _list(_object(name=_TEXT, signature=_TEXT, score=_NUMBER)),
    "Result": _object(result={}),
    "Call": _object(
        id=_TEXT,
        tool=_TEXT,
        arguments=_about("Sealed text is a handle here, except in the operator's `pending` and `decided`.", _OBJECT),
        status=_TEXT,
        error=_or_null(_TEXT),
        metadata={},
        started=_about("Seconds into the run. A pending call that has started may have been made.", _or_null(_NUMBER)),
        seconds=_NUMBER,
        reused=_FLAG,
        completed=_FLAG,
        read_only=_FLAG,
        decision=_or_null(_object(approved=_FLAG, by=_or_null(_TEXT), reason=_or_null(_TEXT), at=_or_null(_TEXT))),
        edited=_FLAG,
        run_id=_TEXT,
        owner=_or_null(_TEXT),
        at=_or_null(_TEXT),
        foreseen=_about("The script has yet to ask for the call; a copy that looked ahead has.", _FLAG),
        why=_about("What untrusted text has to do with the call's need for approval.", _or_null(_TEXT)),
        untrusted=_about("The parameters that hold sealed text.", _list(_TEXT)),
    ),
    "Run": _object(
        {
            "already_decided": _about("After a resume, the ids for which another answer came first.", _list(_TEXT)),
            "code": _TEXT,
            "interrupted": _about("The run's host has died, and a resume goes on with it.", _FLAG),
        },
        owner=_or_null(_TEXT),
        ok=_FLAG,
        run_id=_TEXT,
        status=_TEXT,
        value={},
        artifacts=_list(_object(name=_TEXT, mime_type=_TEXT, data=_TEXT)),
        stdout=_TEXT,
        error={"type": ["object", "null"]},
        calls=_CALLS,
        pending=_CALLS,
        decided=_list({"allOf": [_CALL, _DECIDED]}),
        foreseen_all=_about("Looking ahead came to the script's end. If it stopped, `notes` says why.", _FLAG),
        notes=_list(_TEXT),
        text=_TEXT,
    ),
    "Runs": _list(_object(run_id=_TEXT, status=_TEXT, created=_NUMBER, updated=_NUMBER, tools=_list(_TEXT))),
    "Config": _object(model=_TEXT, tools=_list({"$ref": f"{_AT}Choice"}), revision=_TEXT, path=_TEXT),
    "Error": _object(
        error=_object(
            {
                "run_id": _TEXT,
                "pending": _CALLS,
                "call": _about("The call whose verdict is wrong.", _or_null(_TEXT)),
            },
            kind=_TEXT | {"enum": list(ERRORS)},
            message=_TEXT,
        )
    ),
}


def document(root_path: str) -> dict[str, Any]:
    _, bodies = models_json_schema([(e.body, "validation") for e in ENDPOINTS if e.body], ref_template=_AT + "{model}")
    paths: dict[str, dict[str, Any]] = {}
    for endpoint in ENDPOINTS:
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = _operation(endpoint)
    errors = "\n".join(f"- {status} `{kind}`: {meaning}" for kind, (status, meaning) in ERRORS.items())
    return {
        "openapi": "3.1.0",
        "info": {"title": "codetools", "version": "1"},
        "servers": [{"url": root_path or "/"}],
        "paths": paths,
        "components": {
            "schemas": bodies["$defs"] | _REPLIES,
            "responses": {"Error": {"description": errors} | _content("Error")},
            "securitySchemes": {role: {"type": "http", "scheme": "bearer"} for role in ("agent", "owner", "operator")},
        },
    }


def _operation(endpoint: Endpoint) -> dict[str, Any]:
    parameters: list[dict[str, Any]] = [{"name": name, "in": "query", "schema": _TEXT} for name in endpoint.query]
    parameters += [{"name": name, "in": "header", "schema": _TEXT} for name in endpoint.headers]
    if "{run_id}" in endpoint.path:
        parameters.append({"name": "run_id", "in": "path", "required": True, "schema": _TEXT})
    return {
        "operationId": endpoint.handle.__name__,
        "summary": endpoint.handle.__doc__ or "",
        "security": [] if endpoint.role == "anyone" else [{endpoint.role: []}],
        "parameters": parameters,
        "responses": {
            "200": {"description": "It succeeded."} | _content(endpoint.returns),
            "default": {"$ref": "#/components/responses/Error"},
        },
    } | ({"requestBody": {"required": True} | _content(endpoint.body.__name__)} if endpoint.body else {})


def _content(schema: str) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": {"$ref": _AT + schema}}}}
