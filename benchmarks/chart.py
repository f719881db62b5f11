"""Draws the race's ratios as bars on either side of 1, on a logarithmic scale."""

import math
from html import escape

_ROW, _MIDDLE, _PER_DOUBLING, _TOP = 26, 560, 62, 44


def write_chart(rows, path):
    height = _TOP + _ROW * len(rows) + 12
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 820 {height}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{_MIDDLE - 10}" y="24" text-anchor="end" fill="#1f7a4d">codetools is faster</text>',
        f'<text x="{_MIDDLE + 10}" y="24" fill="#b3541e">Monty is faster</text>',
        '<text x="12" y="24" font-weight="bold">Time taken, codetools / Monty</text>',
    ]
    for number, (name, ratio) in enumerate(rows):
        y, length = _TOP + _ROW * number, math.log2(ratio) * _PER_DOUBLING
        colour, anchor, gap = ("#1f7a4d", "end", -6) if ratio < 1 else ("#b3541e", "start", 6)
        parts += [
            f'<text x="12" y="{y + 13}">{escape(name)}</text>',
            f'<rect x="{_MIDDLE + min(length, 0):.0f}" y="{y}" width="{abs(length):.0f}" height="17" fill="{colour}"/>',
            f'<text x="{_MIDDLE + length + gap:.0f}" y="{y + 13}" text-anchor="{anchor}">{ratio:.2f}</text>',
        ]
    parts.append(f'<line x1="{_MIDDLE}" x2="{_MIDDLE}" y1="10" y2="{height - 8}" stroke="#444"/></svg>')
    path.write_text("\n".join(parts) + "\n", encoding="utf-8")
