"""Clears a worker for another script of the same owner, if what the last script did can be undone.

Whatever is not known to be undone ends the worker instead, so a reused worker gives the answers of a fresh one.
"""

import abc
import gc
import re
from types import AsyncGeneratorType, CoroutineType, FunctionType, GeneratorType

from codetools_sandbox.language.rules import FILENAME
from codetools_sandbox.worker import abort, files, namespace, origins
from codetools_sandbox.worker.proxy import dispatcher

# A script can leave nothing in these, except in `random`, which is seeded for each. The others have settings,
# registries, shared tables or caches that show, such as csv's dialects, decimal's contexts and typing's unions.
_STATELESS = frozenset(
    """ast asyncio asyncio.exceptions base64 binascii bisect cmath collections contextlib copy dataclasses datetime
    difflib enum fnmatch fractions functools heapq html io itertools json json.decoder math operator random re
    statistics string time unicodedata urllib urllib.parse uuid zoneinfo""".split()
)
_FRAMES = {GeneratorType: "gi_frame", CoroutineType: "cr_frame", AsyncGeneratorType: "ag_frame"}


class Cleaner:
    """Made before a worker's first script."""

    def __init__(self) -> None:
        self._registrations = abc.get_cache_token()
        namespace.imported.clear()
        gc.freeze()  # so that only what scripts make is looked through

    def clean(self, variables: dict[str, object]) -> bool:
        """Drop what the script has left, and say whether the worker is as good as new. None of its code runs."""
        if abort.pending or not namespace.imported <= _STATELESS or abc.get_cache_token() != self._registrations:
            return False
        if files.folder.is_given:
            return False
        frames = (getattr(each, _FRAMES[type(each)]) for each in gc.get_objects() if type(each) in _FRAMES)
        if any(
            frame and frame.f_code.co_filename == FILENAME and frame.f_code.co_name != "<genexpr>" for frame in frames
        ):
            return False  # dropping a suspended function would run its `finally` blocks
        variables.clear()
        dispatcher.latest = None
        origins.stop()
        if "re" in namespace.imported:
            re.purge()
        namespace.imported.clear()
        gc.collect()
        # A function of the script's that still lives is held by a cache, such as strptime's, where it could run again.
        return not any(
            type(each) is FunctionType and each.__code__.co_filename == FILENAME for each in gc.get_objects()
        )
