"""Self-contained HTML pages. Everything that goes into one is escaped, and figures are embedded as images."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2

from phasenet.system.files import atomic

__all__ = ["Section", "write_page"]

_TEMPLATE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{ title }}</title>
<style>
  body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; color: #222; }
  .verdict { padding: .6rem 1rem; border-left: 4px solid #1f77b4; background: #eef5fa; font-size: 1.1rem; }
  .alarm { border-color: #c0392b; background: #fbeeec; }
  h1 { line-height: 1.2; }
  h1, p, td:last-child { overflow-wrap: anywhere; }
  h2 { margin: 2rem 0 .5rem; font-size: 1.25rem; break-after: avoid; }
  .scroll { overflow-x: auto; margin-bottom: 1.2rem; }
  table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
  caption { text-align: left; color: #555; padding: 0 .5rem; }
  th, td { padding: .15rem .5rem; border-bottom: 1px solid #ddd; text-align: left; vertical-align: top; }
  td { white-space: pre-wrap; }
  td:last-child { min-width: 5em; }
  tr, img { break-inside: avoid; }
  img { max-width: 100%; max-height: 23rem; margin-bottom: 1rem; vertical-align: top; }
  @media (max-width: 40rem) { body { font-size: 14px; } table { font-size: 12px; } th, td { padding: .1rem .3rem; } }
  @media print {
    body { font-size: 10pt; margin: 0; padding: 0; }
    .scroll { overflow: visible; }
    td { overflow-wrap: anywhere; }
    img { max-height: 6.4cm; }
  }
</style>
<h1>{{ title }}</h1>
<p class="verdict{{ ' alarm' if alarm }}">{{ verdict }}</p>
{% for section in sections %}
{% if section.title %}<h2>{{ section.title }}</h2>{% endif %}
{% for note in section.notes if note %}<p>{{ note }}</p>
{% endfor %}
{% for name, rows in section.tables.items() %}
<div class="scroll"><table>
<caption>{{ name }}</caption>
<tr>{% for cell in rows[0] %}<th>{{ cell }}</th>{% endfor %}</tr>
{% for row in rows[1:] %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}</table></div>
{% endfor %}
{% for name, image in section.images.items() %}
<img alt="{{ name.replace('_', ' ') }}" src="data:image/png;base64,{{ encode(image).decode() }}">
{% endfor %}
{% endfor %}
</html>
"""


class Section(NamedTuple):
    """Paragraphs, tables whose first row is their header, and PNG images."""

    title: str
    notes: Sequence[str] = ()
    tables: Mapping[str, Sequence[Sequence[object]]] = {}
    images: Mapping[str, bytes] = {}


def write_page(path: Path, title: str, verdict: str, sections: Sequence[Section], alarm: bool = False) -> None:
    """Write a page that leads with a verdict."""
    template = jinja2.Template(_TEMPLATE, autoescape=True)
    text = template.render(title=title, verdict=verdict, sections=sections, alarm=alarm, encode=base64.b64encode)
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
