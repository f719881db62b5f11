"""Loads third-party packages into a fork server, and opens the guards to their public names.

Such packages can evaluate text and unpickle, so the language wall does not hold around them. The kernel wall is
unchanged. `disk` gives them files, `imports` modules, `notebook` and `charts` a notebook's ways, and `adapters` what
one package alone needs.
"""

import importlib
import io
import os
import random
import sys
import tempfile
import threading
import time
import warnings
import zipfile
from types import SimpleNamespace
from typing import NoReturn

from codetools_sandbox.language import rules
from codetools_sandbox.worker import channel, files, kinds, namespace, preload, proxy, repeatable
from codetools_sandbox.worker.packages import adapters, disk, imports, notebook

_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),  # a worker has one thread
    "JOBLIB_MULTIPROCESSING": "0",
    "MPLBACKEND": "agg",
    "MPL_IGNORE_SYSTEM_FONTS": "1",
    "SOURCE_DATE_EPOCH": str(adapters.EPOCH),  # the date in an SVG or a PDF
}
_STANDARD = ("gzip", "warnings", "xml", "xml.etree", "xml.etree.ElementTree", "zipfile")


def load(names: tuple[str, ...], folders: list[str], records: tuple[str, ...]) -> None:
    """Import the packages, and prepare workers to use them. `records` list the files that the host serves."""
    sys.path += [folder for folder in folders if folder not in sys.path]
    imports.hide_all_but(names)
    warnings.simplefilter("ignore")
    _have_one_processor()
    with tempfile.TemporaryDirectory() as empty:  # so that no settings of the user's are read, and no cache is left
        os.environ.update(_ENVIRONMENT, MPLCONFIGDIR=empty)
        disk.install(records)
        for name in names:
            imports.load_ahead(name)
        for name, adapt in adapters.ADAPTERS.items():
            if name in sys.modules or (name in adapters.EVEN_IF_UNUSED and imports.is_served(name)):
                adapt(importlib.import_module(name))
    imports.import_later()
    imports.open_to_scripts(names, _STANDARD)
    notebook.install()
    kinds.open_to_packages(_STANDARD)
    preload.afterwards.append(lambda: os.environ.update(_ENVIRONMENT))
    type.__setattr__(threading.Thread, "start", _refuse_thread)
    files.folder.is_given = True
    namespace.BUILTINS["open"] = io.open
    proxy.converters[io.BytesIO] = io.BytesIO.getvalue
    vars(time)["sleep"] = channel.sleep  # the usual system call for it is not allowed
    rules.DATA_DUNDERS |= {"__version__"}
    rules.READABLE_DUNDERS |= {"__version__"}
    _be_repeatable()


def _have_one_processor() -> None:
    """Answer the probes from which libraries decide how many threads to start."""
    vars(os).update(cpu_count=lambda: 1, process_cpu_count=lambda: 1, sched_getaffinity=lambda _: {0})


def _refuse_thread(_: threading.Thread) -> NoReturn:
    raise RuntimeError("can't start new thread: a script has only one. Leave out the option that asks for more")


def _be_repeatable() -> None:
    vars(os)["urandom"] = vars(random)["_urandom"] = repeatable.random_bytes
    repeatable.on_begin.append(repeatable.seed_once)
    clock = SimpleNamespace(time=lambda: adapters.EPOCH, localtime=time.gmtime, gmtime=time.gmtime)
    vars(zipfile)["time"] = clock  # workbooks and documents are zip files, which date their parts
