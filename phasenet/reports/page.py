"""Self-contained HTML pages. Everything that goes into one is escaped, and figures are embedded as images."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from phasenet.system.files import atomic

__all__ = ["write_page"]

_TEMPLATE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{ title }}</title>
<style>
  body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; color: #222; }
  .verdict { padding: .6rem 1rem; border-left: 4px solid #1f77b4; background: #eef5fa; font-size: 1.1rem; }
  .alarm { border-color: #c0392b; background: #fbeeec; }
  .scroll { overflow-x: auto; }
  table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
  th, td { padding: .15rem .9rem; border-bottom: 1px solid #ddd; text-align: left; white-space: pre; }
  img { max-width: 100%; max-height: 24rem; vertical-align: top; }
</style>
<h1>{{ title }}</h1>
<p class="verdict{{ ' alarm' if alarm }}">{{ verdict }}</p>
{% for note in notes if note %}<p>{{ note }}</p>
{% endfor %}
{% for name, image in images.items() %}<img alt="{{ name }}" src="data:image/png;base64,{{ image }}">
{% endfor %}
{% for name, rows in tables.items() %}
<h2>{{ name }}</h2>
<div class="scroll"><table>
<tr>{% for cell in rows[0] %}<th>{{ cell }}</th>{% endfor %}</tr>
{% for row in rows[1:] %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}</table></div>
{% endfor %}
</html>
"""


def write_page(
    path: Path,
    title: str,
    verdict: str,
    notes: Sequence[str],
    images: Mapping[str, bytes],
    tables: Mapping[str, Sequence[Sequence[object]]],
    alarm: bool = False,
) -> None:
    """Write a page: a verdict, paragraphs, PNG images, and tables whose first row is their header."""
    encoded = {name.replace("_", " "): base64.b64encode(image).decode() for name, image in images.items()}
    template = jinja2.Template(_TEMPLATE, autoescape=True)
    with atomic(path) as temporary:
        text = template.render(title=title, verdict=verdict, notes=notes, images=encoded, tables=tables, alarm=alarm)
        temporary.write_text(text, encoding="utf-8")
