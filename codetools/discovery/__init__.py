"""Tool search, and the signatures that a model codes against.

`index` is the way in. Below it, `steps` ranks tools for a whole task, by what `roles` reads from each. `ranker` (words)
and `semantic` (embeddings) score plain documents and know nothing of tools; `signatures` and `replies` write text and
know nothing of ranking. Heavy libraries load on first use.
"""

from codetools.discovery.entry import Entry, Match
from codetools.discovery.index import Index
from codetools.discovery.ranker import Field, Ranker
from codetools.discovery.semantic import Embed
from codetools.discovery.signatures import brief, signature
from codetools.text.spelling import nearest

__all__ = ["Embed", "Entry", "Field", "Index", "Match", "Ranker", "brief", "nearest", "signature"]
