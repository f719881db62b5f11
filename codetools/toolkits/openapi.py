"""An HTTP API as a toolkit, from its Swagger 2.0 or OpenAPI 3 document."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

from codetools.extras import require
from codetools.integrations.credentials import ForCaller
from codetools.toolkits.selection import Selection, choose
from codetools.tools.toolkit import Toolkit

if TYPE_CHECKING:
    import httpx


def openapi_toolkit(
    document: str | os.PathLike[str] | Mapping[str, Any],
    *,
    name: str = "api",
    base_url: str | None = None,
    headers: Mapping[str, str] | ForCaller[Mapping[str, str]] | None = None,
    client: "httpx.Client | httpx.AsyncClient | None" = None,
    **selection: Unpack[Selection],
) -> Toolkit:
    """Make a toolkit with a tool for each operation of an API.

    Args:
        document: The path or URL of a document in JSON or YAML, or the document as a dict.
        name: What scripts call the toolkit.
        base_url: Where the API is. By default, the client's `base_url`, or else the document's first server.
        headers: Sent with every request, such as `Authorization`. Scripts can neither see nor replace them. A sync or
            async function of the `CallContext` gives each caller's own; if it fails, the call is not made.
        client: Sends the requests, for other kinds of authentication, certificates or a transport of your own.
        **selection: `only`, `exclude` and `settings`, as `select` takes them.

    Returns:
        The toolkit. GET, HEAD and QUERY are read-only, and other methods need approval. An operation that cannot be
        read is left out, with a warning on the `codetools.openapi` logger.

    Raises:
        DefinitionError: The document cannot be read, is past the limits, or does not say where the API is.
    """
    require("httpx", "openapi")
    from codetools.integrations.openapi.api import Api

    if callable(headers):
        api = Api(document, base_url, client=client, for_caller=headers)
    else:
        api = Api(document, base_url, headers, client)
    return api.toolkit(name, choose(name, api.operations, **selection))
