"""The comparisons that have a target, as bars in an SVG."""

import math
from collections.abc import Sequence
from html import escape

from tools.bench.results import Comparison

ROW, TOP, LABELS, PLOT, MARGIN = 20, 64, 580, 380, 60
REACH = 32  # the axis runs from this many times worse to this many times better
STYLE = """
text { font: 12px sans-serif; fill: #1f2328 } .ground { fill: #fff } .grid { stroke: #d8dee4 }
.met { fill: #2f7ed8 } .missed { fill: #d9822b } .target { stroke: #1f2328; stroke-width: 2 }
"""


def advantage(found: Comparison, ratio: float) -> float:
    """Above 1 when holdfast is ahead, whether the figure is a cost or a rate."""
    return ratio if found.more_is_better else 1 / max(ratio, 1 / REACH)


def position(times_better: float) -> float:
    held = min(max(times_better, 1 / REACH), REACH)
    return round(LABELS + PLOT / 2 * (1 + math.log(held, REACH)), 1)


def bar(found: Comparison, y: int) -> list[str]:
    assert found.ratio is not None
    left, right = sorted((position(1), position(advantage(found, found.ratio))))
    target = position(advantage(found, found.at_most or found.at_least or 1))
    kind, length = "met" if found.is_met else "missed", max(right - left, 3)
    return [
        f'<text x="{LABELS - 8}" y="{y + 14}" text-anchor="end">{escape(found.title)}</text>',
        f'<rect class="{kind}" x="{left}" y="{y + 4}" width="{length:.1f}" height="12"/>',
        f'<path class="target" d="M{target} {y + 2}v16"/>',
        f'<text x="{LABELS + PLOT + 8}" y="{y + 14}">{found.ratio:.2f}x</text>',
    ]


def draw(comparisons: Sequence[Comparison]) -> str:
    shown = [found for found in comparisons if found.is_met is not None and not found.is_detail]
    width, height = LABELS + PLOT + MARGIN, TOP + ROW * len(shown) + 10
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img">',
        "<title>holdfast's ratio to its peer in each benchmark</title>",
        f"<style>{STYLE}</style>",
        f'<rect class="ground" width="{width}" height="{height}"/>',
        '<text x="10" y="22">Blue meets its target (the black mark); orange misses it.</text>',
        f'<text x="{position(1) - 10}" y="22" text-anchor="end">← the peer is better</text>',
        f'<text x="{position(1) + 10}" y="22">holdfast is better →</text>',
        f'<text x="{LABELS + PLOT + 8}" y="{TOP - 14}">ratio</text>',
    ]
    for power in (-4, -2, 0, 2, 4):
        x = position(2.0**power)
        lines.append(f'<path class="grid" d="M{x} {TOP - 8}V{height - 8}"/>')
        lines.append(f'<text x="{x}" y="{TOP - 14}" text-anchor="middle">{2 ** abs(power)}x</text>')
    for row, found in enumerate(shown):
        lines += bar(found, TOP + row * ROW)
    return "\n".join([*lines, "</svg>\n"])
