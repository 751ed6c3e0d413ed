"""Draws each ratio against its target."""

import html
import math
from collections.abc import Sequence

from measure import Ratio

LEFT, WIDTH, ROW = 430, 420, 26

# How many times better than its target a figure is, at the two ends of the scale.
LOWEST, HIGHEST = 0.125, 16.0


def svg(ratios: Sequence[Ratio]) -> str:
    def place(margin: float) -> float:
        return round(LEFT + WIDTH * math.log(min(max(margin, LOWEST), HIGHEST) / LOWEST, HIGHEST / LOWEST), 1)

    height = ROW * (len(ratios) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {LEFT + WIDTH + 130} {height}" '
        'font-family="sans-serif" font-size="13">',
        "<title>Each measured ratio, with its range, against its target</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
    ]
    for margin, label in ((0.25, "4x short"), (1, "target"), (4, "4x better")):
        x, colour = place(margin), "#222" if margin == 1 else "#ddd"
        parts.append(f'<path d="M{x} {ROW}V{height - 10}" stroke="{colour}"/>')
        parts.append(f'<text x="{x}" y="18" text-anchor="middle">{label}</text>')
    for row, ratio in enumerate(ratios, 2):
        low, middle, high = (place(ratio.margin(it)) for it in (ratio.lowest, ratio.median, ratio.highest))
        y, is_met = ROW * row - 8, ratio.margin(ratio.median) >= 1
        colour = "#1a7f37" if is_met else "#c2410c"
        parts.append(f'<text x="8" y="{y + 4}">{html.escape(ratio.what)}</text>')
        parts.append(f'<path d="M{low} {y}H{high}" stroke="{colour}" stroke-width="2"/>')
        parts.append(f'<circle cx="{middle}" cy="{y}" r="5" fill="{colour}"/>')
        verdict = f"{ratio.median:.3g}x: {'met' if is_met else 'missed'}"
        parts.append(f'<text x="{LEFT + WIDTH + 16}" y="{y + 4}">{verdict}</text>')
    return "\n".join([*parts, "</svg>\n"])
