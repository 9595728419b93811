#!/usr/bin/env python3
"""Draws docs/race.svg from the table of whole models in docs/performance.md: python3 bench/plot.py"""

from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
COLOURS = {"TensorFlow": "#d98c3f", "TFLite": "#9a9a9a", "Tenon": "#2f6fb3"}
LEFT, WIDTH, BAR, GAP, TOP = 130, 480, 14, 14, 36


def read_race(page: str) -> dict[str, dict[str, float]]:
    """The times of each model, from the first table that has a column for every runtime."""
    lines = iter(page.splitlines())
    for line in lines:
        header = [cell.strip() for cell in line.strip("|").split("|")]
        if set(COLOURS) <= set(header):
            break
    else:
        raise SystemExit("docs/performance.md has no table of the race")
    next(lines)
    race = {}
    for line in lines:
        if not line.startswith("|"):
            break
        cells = dict(zip(header, (cell.strip(" `") for cell in line.strip("|").split("|"))))
        race[cells[header[0]]] = {name: float(cells[name].replace(",", "")) for name in COLOURS if cells[name] != "-"}
    return race


def draw(race: dict[str, dict[str, float]]) -> str:
    """Each model's bars are scaled to its slowest runtime."""
    parts = []
    for number, (name, colour) in enumerate(COLOURS.items()):
        x = LEFT + 120 * number
        parts.append(f'<rect x="{x}" y="8" width="12" height="12" fill="{colour}"/>')
        parts.append(f'<text x="{x + 18}" y="19">{name}</text>')
    y = TOP
    for model, times in race.items():
        middle = y + BAR * len(times) // 2 + 4
        parts.append(f'<text x="{LEFT - 10}" y="{middle}" text-anchor="end">{escape(model)}</text>')
        for name, time in times.items():
            width = round(WIDTH * time / max(times.values()))
            parts.append(f'<rect x="{LEFT}" y="{y}" width="{width}" height="{BAR - 2}" fill="{COLOURS[name]}"/>')
            parts.append(f'<text x="{LEFT + width + 6}" y="{y + BAR - 4}">{time:,.6g} µs</text>')
            y += BAR
        y += GAP
    size = f'width="{LEFT + WIDTH + 80}" height="{y}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "race.svg").write_text(draw(read_race((DOCS / "performance.md").read_text())))
