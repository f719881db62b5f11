"""Saves a run's artifacts in the folder that the user names."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

from codetools.cli.terminal import UsageError, remark
from codetools.results.artifacts import Artifact, numbered


def make_folder(folder: Path) -> None:
    """Do this before the run, so that a wrong folder costs no effects."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot make the folder {folder}: {error.strerror}. Choose another --artifacts.") from None


def save(artifacts: Sequence[Artifact], folder: Path) -> None:
    """A script chooses the names, so no file that exists is replaced, and no link is followed."""
    for artifact in artifacts:
        for number in count(1):
            path = folder / (artifact.name if number == 1 else numbered(artifact.name, number))
            try:
                with path.open("xb") as file:
                    file.write(artifact.data)
            except FileExistsError:
                continue
            except OSError as error:
                raise UsageError(f"The script ran, but {path} cannot be written: {error.strerror}.") from None
            remark(f"Saved {path}")
            break
