"""How a value that a script may not see is written: the handle of a sealed value, or a placeholder's mark.

A handle is `[sealed:` with 24 hex digits and `]`. They are random but for the last, which tells text from the rest.
That of a sealed dict has a slash before the bracket, and a script's keys and indices are added there as steps, each
quoted as in a URL and followed by a slash.
"""

import re

HANDLE_START = "[sealed:"
TEXT_DIGIT = "1"
HANDLE = re.compile(r"\[sealed:([0-9a-f]{24})(/(?:[\w.~%-]+/)*)?\]")

PLACEHOLDER = b"?"  # the payload of a write that is foreseen and not made
PLACEHOLDER_MARK = "\ue000result of a call that is not made yet\ue000"
