"""Seeded operations and values go through a script to a real FastAPI application, which says what it parsed."""

import inspect
import random
from typing import Annotated

import pytest
from fastapi import Body, Cookie, FastAPI, File, Form, Header, Path, Query, UploadFile
from pydantic import BaseModel, create_model

from codetools import create_code_tools
from codetools.toolkits import openapi_toolkit
from support.serving import hosted

OPERATIONS, CALLS = 60, 4
ODD = "aZ09 -_.~%&=+?#;,:@'\"\\[]{}|<>éß日😀"
ALPHABETS = {
    "path": ODD.replace(".", ""),
    "header": "aZ09-_.~%&=+?#;,:@'\"\\[]{}/",
    "cookie": "aZ09-_.~",  # Starlette does not undo the escaping that OpenAPI asks for
}


def scalar(rng, place):
    """Choose a type, and return it with a function that draws its values."""

    def text():
        return "".join(rng.choices(ALPHABETS.get(place, ODD + "/\n"), k=rng.randint(place != "json", 8)))

    return rng.choice(
        [
            (str, text),
            (int, lambda: rng.choice([0, -1, rng.randint(-(10**20), 10**20)])),
            (float, lambda: rng.choice([0.1, -2.5e-9, 1e22, rng.random()])),
            (bool, lambda: rng.random() < 0.5),
        ]
    )


def field(rng, place):
    kind, draw = scalar(rng, place)
    if place in ("query", "form") and rng.random() < 0.3:
        return list[kind], lambda: [draw() for _ in range(rng.randint(1, 3))]
    return kind, draw


def json_value(rng, depth):
    shape = rng.choice(["scalar", "list", "map", "null", "model"]) if depth else "scalar"
    if shape == "scalar":
        return scalar(rng, "json")
    if shape == "model":
        return model(rng, depth - 1)
    kind, draw = json_value(rng, depth - 1)
    return {
        "list": (list[kind], lambda: [draw() for _ in range(rng.randint(0, 2))]),
        "map": (dict[str, kind], lambda: {key: draw() for key in rng.sample(["a b", "é", ""], rng.randint(0, 2))}),
        "null": (kind | None, lambda: rng.choice([None, draw()])),
    }[shape]


def model(rng, depth):
    members = {f"m{n}": (*json_value(rng, depth), rng.random() < 0.5) for n in range(rng.randint(1, 4))}
    fields = {name: (kind, ... if required else None) for name, (kind, _, required) in members.items()}

    def draw():
        return {name: value() for name, (_, value, required) in members.items() if required or rng.random() < 0.7}

    return create_model(f"Model{rng.getrandbits(40)}", **fields), draw


def add_operation(app, rng, name, parsed):
    """Add an operation, and return a function that draws its arguments."""
    method = rng.choice(["GET", "DELETE", "POST", "POST", "PUT", "PATCH"])
    markers = {"path": Path, "query": Query, "header": Header, "cookie": Cookie}
    parameters, draws, in_body = {}, {}, {}
    for n, place in enumerate(rng.choices(list(markers), k=rng.randint(1, 5))):
        kind, draws[f"{place}{n}"] = field(rng, place)
        parameters[f"{place}{n}"] = Annotated[kind, markers[place]()]
    body = None if method in ("GET", "DELETE") else rng.choice(["json", "json", "form", "multipart"])
    if body == "json":
        kind, draws["body"] = model(rng, 3)
        parameters["body"] = Annotated[kind, Body()]
    for n in range(rng.randint(1, 3) if body in ("form", "multipart") else 0):
        kind, in_body[f"field{n}"] = field(rng, "form")
        parameters[f"field{n}"] = Annotated[kind, Form()]
    if body == "multipart":
        in_body["upload"] = lambda: {"name": rng.choice(["a b.png", "é.bin"]), "data": rng.randbytes(20)}
        parameters["upload"] = Annotated[UploadFile, File()]
    if in_body:
        draws["body"] = lambda: {key: draw() for key, draw in in_body.items()}

    def endpoint(**given):
        if upload := given.get("upload"):
            given["upload"] = {"name": upload.filename, "data": upload.file.read()}
        if in_body:
            given["body"] = {key: given.pop(key) for key in in_body}
        if isinstance(given.get("body"), BaseModel):
            given["body"] = given["body"].model_dump(exclude_unset=True)
        parsed.append((name, given))

    keyword = inspect.Parameter.KEYWORD_ONLY
    endpoint.__signature__ = inspect.Signature(
        [inspect.Parameter(key, keyword, annotation=kind) for key, kind in parameters.items()]
    )
    path = "".join([f"/{name}", *(f"/{{{key}}}" for key in parameters if key.startswith("path"))])
    app.add_api_route(path, endpoint, methods=[method], operation_id=name)
    return lambda: {key: draw() for key, draw in draws.items()}


@pytest.mark.parametrize("seed", [1, 2])
def test_what_the_server_parsed_is_what_the_script_sent(seed):
    rng, app, parsed = random.Random(seed), FastAPI(), []
    draws = {f"op{n}": add_operation(app, rng, f"op{n}", parsed) for n in range(OPERATIONS)}
    sent = [(name, draw()) for name, draw in draws.items() for _ in range(CALLS)]
    with hosted(app) as url:
        kit = openapi_toolkit(f"{url}/openapi.json", settings={"*": {"needs_approval": False}})
        script = "\n".join(f"await tools.api.{name}(**{arguments!r})" for name, arguments in sent)
        result = create_code_tools([kit]).execute_sync(script)
    assert result.ok, result.text
    assert parsed == sent
