"""The agent's configuration file: its format, and reading and writing it.

agent.schema.json is generated from these models, and a test holds the two together.
"""

import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, PrivateAttr, field_validator

from codetools.errors import DefinitionError
from codetools.integrations.textfiles import NotText, read_text
from codetools.integrations.web import is_address
from codetools.service.documents import Document, Unreadable, parse

VERSION = 1


class ConfigError(DefinitionError):
    """An agent's configuration cannot be read, written or used. The message names the remedy."""


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def _without_secrets(source: str) -> str:
    if is_url(source) and ("@" in (parts := urlsplit(source)).netloc or parts.query):
        raise ValueError("should have no password or query, since secrets belong in the environment")
    return source


def _endpoint(url: str) -> str:
    if not is_address(url):
        raise ValueError("should be a URL, such as http://localhost:11434/v1")
    return _without_secrets(url)


class Parameter(Document):
    """One parameter of a tool. `type` and `required` are for the reader: the tool's own schema checks each call."""

    type: str = "any"
    required: bool = False
    default: Any = Field(default_factory=lambda: None)
    """Used when a call leaves the parameter out."""


class ToolConfig(Document):
    """A tool that the agent may call."""

    name: str = Field(min_length=1)
    """As its source gives it. A toolkit's tool is kit.tool."""
    description: str = ""
    """What the model is told. If it is empty, the tool's own is used."""
    source: Annotated[str, Field(min_length=1), AfterValidator(_without_secrets)]
    """A service's URL, path.py:name, module:name or an mcpServers file. Paths start at this file's folder."""
    parameters: dict[str, Parameter] = Field(default_factory=dict)

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: each.default for name, each in self.parameters.items() if "default" in each.model_fields_set}


class ModelSettings(Document):
    model: str = Field(min_length=1)
    """The model's name at its endpoint."""
    base_url: Annotated[str, AfterValidator(_endpoint)] | None = None
    """An OpenAI-compatible endpoint. If it is null, OPENAI_BASE_URL or else OpenAI's is used."""
    max_turns: int = Field(default=10, ge=1)
    """How many times the model is asked, at most."""
    instructions: str = ""
    """The system message."""


class AgentConfig(ModelSettings):
    """A codetools agent: a model, and the only tools that it can reach."""

    schema_url: str | None = Field(default=None, alias="$schema")
    version: Literal[1] = 1
    tools: list[ToolConfig] = Field(default_factory=list)
    signatures: dict[str, str] = Field(default_factory=dict)
    """Written by the console. For a service's URL, shows that the holder of that service's token put the URL here."""
    _folder: Path = PrivateAttr(default_factory=Path)

    @property
    def folder(self) -> Path:
        """Where the paths of its sources start."""
        return self._folder

    @field_validator("tools")
    @classmethod
    def _named_once(cls, tools: list[ToolConfig]) -> list[ToolConfig]:
        names = [tool.name for tool in tools]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"has {twice[0]!r} twice")
        return tools

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            data = parse(read_text(path))
            version = data.get("version") if isinstance(data, dict) else VERSION
            if not isinstance(version, int) or isinstance(version, bool):
                raise Unreadable(f'it needs "version": {VERSION}, as a whole number with no quotes')
            if version > VERSION:
                raise ConfigError(
                    f"{path} is version {version}, and this codetools reads {VERSION}. Upgrade codetools."
                )
            config = cls.read(data)
        except NotText as error:
            raise ConfigError(f"{error}.") from None
        except OSError as error:
            raise ConfigError(f"{path} cannot be read ({error.strerror}); check the path.") from None
        except Unreadable as error:
            raise ConfigError(f"{path} is not an agent's configuration: {error}. Correct the file.") from None
        config._folder = Path(path).absolute().parent
        return config

    def text(self) -> str:
        data = self.model_dump(by_alias=True, exclude_unset=True)
        head = {key: data[key] for key in ("$schema",) if data.get(key)} | {"version": VERSION}
        return json.dumps(head | data, indent=2, ensure_ascii=False, allow_nan=False) + "\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        """A reader sees the old file or the new one, even after a crash. A symbolic link and the file's mode stay."""
        target = Path(path).resolve()
        draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}")
        try:
            content = self.text().encode()
            with draft.open("xb") as file:
                try:
                    if target.exists():
                        shutil.copymode(target, draft)
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                    file.close()
                    os.replace(draft, target)
                finally:
                    draft.unlink(missing_ok=True)
        except OSError as error:
            raise ConfigError(f"{path} cannot be written ({error.strerror}); check its folder.") from None
        except ValueError as error:
            raise ConfigError(f"{path} was not written, since JSON cannot hold a value ({error}).") from None


def sign(url: str, token: str) -> str:
    """Slow to compute, so that the file is of little help in guessing a token."""
    return hashlib.pbkdf2_hmac("sha256", token.encode(), f"codetools service {url}".encode(), 600_000, 16).hex()


def json_schema() -> dict[str, Any]:
    schema = AgentConfig.model_json_schema()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "required": ["version", "model"]}
