"""What a script gives beside its value: its files, and its output, of which a flood keeps only the two ends."""

_KEPT_BYTES = 4 * 2**20  # at each end


class Transcript:
    def __init__(self) -> None:
        self._head, self._tail = bytearray(), bytearray()
        self._dropped = 0
        self.files: list[tuple[str, bytes]] = []

    def add(self, data: bytes | bytearray) -> None:
        if len(self._head) < _KEPT_BYTES:
            self._head += data
            return
        self._tail += data
        if (excess := len(self._tail) - _KEPT_BYTES) > _KEPT_BYTES // 8:
            del self._tail[:excess]
            self._dropped += excess

    def text(self) -> str:
        gap = f"\n[truncated: {self._dropped:,} bytes of output]\n".encode() if self._dropped else b""
        return (self._head + gap + self._tail).decode(errors="replace")
