#!/usr/bin/env python3
"""Draws docs/race.svg from the table of whole models in docs/performance.md: python3 bench/plot.py"""

from html import escape
from math import log2
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
COLOURS = {"TensorFlow": "#d98c3f", "TFLite": "#8a8a8a", "ONNX Runtime": "#3f9a5a", "OpenVINO": "#8a4fb3"}
COLUMNS = [*COLOURS, "Tenon"]
SCALE = [0.5, 1, 2, 4, 8, 16, 32]
LEFT, OCTAVE, ROW, TOP = 190, 80, 16, 64


def read_race(page: str) -> dict[str, dict[str, float]]:
    """The times of each model, from the first table that has a column for every runtime."""
    lines = iter(page.splitlines())
    for line in lines:
        header = [cell.strip() for cell in line.strip("|").split("|")]
        if set(COLUMNS) <= set(header):
            break
    else:
        raise SystemExit("docs/performance.md has no table of the race")
    next(lines)
    race = {}
    for line in lines:
        if not line.startswith("|"):
            break
        cells = dict(zip(header, (cell.strip(" `") for cell in line.strip("|").split("|"))))
        race[cells[header[0]]] = {name: float(cells[name].replace(",", "")) for name in COLUMNS if cells[name] != "-"}
    return race


def place(ratio: float) -> int:
    return LEFT + round(OCTAVE * log2(min(max(ratio, SCALE[0]), SCALE[-1]) / SCALE[0]))


def draw(race: dict[str, dict[str, float]]) -> str:
    """A row for each model, with a dot for each rival at its time over Tenon's."""
    bottom = TOP + ROW * len(race)
    parts = [f'<text x="{LEFT}" y="18">Times as long as Tenon, which is the blue line</text>']
    for number, (name, colour) in enumerate(COLOURS.items()):
        x = LEFT + 120 * number
        parts.append(f'<circle cx="{x + 4}" cy="36" r="4" fill="{colour}"/><text x="{x + 14}" y="40">{name}</text>')
    for ratio in SCALE:
        colour = "#2f6fb3" if ratio == 1 else "#ddd"
        parts.append(f'<path d="M{place(ratio)} {TOP - ROW // 2}V{bottom}" stroke="{colour}"/>')
        parts.append(f'<text x="{place(ratio)}" y="{bottom + 14}" text-anchor="middle">{ratio}</text>')
    for y, (model, times) in zip(range(TOP, bottom, ROW), race.items()):
        parts.append(f'<text x="{LEFT - 10}" y="{y + 4}" text-anchor="end">{escape(model)}</text>')
        parts.append(f'<path d="M{LEFT} {y}H{place(SCALE[-1])}" stroke="#eee"/>')
        for name, colour in COLOURS.items():
            if name in times:
                parts.append(f'<circle cx="{place(times[name] / times["Tenon"])}" cy="{y}" r="4" fill="{colour}"/>')
    size = f'width="{place(SCALE[-1]) + 20}" height="{bottom + 24}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "race.svg").write_text(draw(read_race((DOCS / "performance.md").read_text())))
