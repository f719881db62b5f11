"""What a script is told when one of the host's callbacks raises."""

from codetools.errors import ToolError, ToolErrorKind
from codetools.observability.events import logger


def callback_failed(name: str, error: Exception, kind: ToolErrorKind) -> ToolError:
    """Log the error, and give one with only its type, since no middleware can redact this."""
    logger.error("%s raised, so its call was not made", name, exc_info=error)
    return ToolError(f"The call was not made, since {name} raised {type(error).__name__}.", kind=kind)
