"""Takes the wrapping off a script as a model sent it. Every line keeps its number."""

_FENCES = ("```", "~~~")


def extract_code(text: str) -> str:
    """Return the script without a BOM, CRLF, one Markdown fence around the whole, or uniform indentation."""
    text = str.removeprefix(text, "\ufeff")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text.split("\n")
    filled = [number for number, line in enumerate(lines) if line.strip()]
    if len(filled) > 1:
        opening, closing = lines[filled[0]].strip(), lines[filled[-1]].strip()
        if opening.startswith(_FENCES) and closing.startswith(_FENCES) and not closing.strip(opening[0]):
            lines[filled.pop(0)] = lines[filled.pop()] = ""
    first = next((lines[number] for number in filled if not lines[number].lstrip().startswith("#")), "")
    if margin := first[: len(first) - len(first.lstrip(" \t"))]:
        lines = [line.removeprefix(margin) for line in lines]
    return "\n".join(lines)
