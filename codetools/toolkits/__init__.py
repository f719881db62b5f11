"""Ready toolkits. Each takes `only`, `exclude` and per-tool `settings`."""

from codetools.toolkits.files import files_toolkit
from codetools.toolkits.openapi import openapi_toolkit
from codetools.toolkits.retrieval import retrieval_toolkit
from codetools.toolkits.selection import select
from codetools.toolkits.sql import sql_toolkit

__all__ = ["files_toolkit", "openapi_toolkit", "retrieval_toolkit", "select", "sql_toolkit"]
