"""A picture as text, in the languages of Graphviz and Mermaid."""

import re
import textwrap
from typing import NamedTuple

from bnq.render.pictures.cards import Arrow, Card, CardLine, percent, visible

_BAR_POINTS = 56
_BAR_CHARACTERS = 10
_LINE_LENGTH, _NOTE_LENGTH, _CAPTION_LENGTH = 24, 36, 80
_LAG_COLOUR = "#b83280"
_INK, _FAINT, _EDGE = "#1f2933", "#52606d", "#66727f"


class _Colours(NamedTuple):
    fill: str
    line: str


# Each kind also has its own shape or word, for print in grey and for colour-blind readers.
_COLOURS = {
    "chance": _Colours("#e3eef9", "#3b76af"),
    "decision": _Colours("#e0f2e6", "#2f855a"),
    "utility": _Colours("#f1e7f8", "#80539f"),
    "evidence": _Colours("#fdebc8", "#c77712"),
}
_DOT_ARROWS = {
    "cause": "",
    "knows": " [style=dashed]",
    "cut": ' [style=dotted, color="#b8c0c8", arrowhead=tee]',
    "link": " [dir=none]",
}
_MERMAID_ARROWS = {"cause": "-->", "knows": "-.->", "cut": "-.-x", "link": "---"}
_MERMAID_SHAPES = {"chance": ("(", ")"), "decision": ("[", "]"), "utility": ("{{", "}}")}


def as_dot(cards: list[Card], arrows: list[Arrow], across: bool, caption: list[str]) -> str:
    """The picture in Graphviz's language. The file's positions are used if every card has one."""
    lines = [
        "digraph network {",
        f"  graph [rankdir={'LR' if across else 'TB'}, nodesep=0.3, ranksep=0.42, pad=0.15];",
        f'  node [fontname="Helvetica,Arial,sans-serif", fontsize=11, fontcolor="{_INK}"];',
        f'  edge [color="{_EDGE}", arrowsize=0.7];',
    ]
    if caption:
        label = "<br/>".join(_dot_text(line, _CAPTION_LENGTH) for line in caption)
        font = f'fontname="Helvetica,Arial,sans-serif", fontsize=9, fontcolor="{_FAINT}"'
        lines.append(f"  graph [label=<<br/>{label}>, {font}];")
    places = [card.position for card in cards if card.position]
    is_placed = len(set(places)) == len(cards) > 1 and not across
    if is_placed:  # Cards are larger than other tools' boxes, so they are spread until they fit.
        lines.append('  graph [layout=nop, overlap=scale, sep="+14", splines=true];')
    for number, card in enumerate(cards):
        attributes = _dot_node(card)
        if is_placed:
            x, y = places[number]
            attributes += f', pos="{x:g},{0 - y:g}"'  # Graphviz's y grows upward.
        lines.append(f"  n{number} [{attributes}];")
    lines += map(_dot_arrow, arrows)
    return "\n".join([*lines, "}", ""])


def _dot_arrow(arrow: Arrow) -> str:
    text = f"  n{arrow.source} -> n{arrow.target}{_DOT_ARROWS[arrow.kind]}"
    font = "fontsize=9, fontname=Helvetica"
    if (share := arrow.bootstrap_share) is not None:
        text += f' [label=" {share:.0%}", {font}, penwidth={0.4 + 2 * share:.1f}]'
    if arrow.lag:
        colour = f'color="{_LAG_COLOUR}", fontcolor="{_LAG_COLOUR}"'
        text += f' [label=" t-{arrow.lag}", {font}, {colour}, constraint=false]'
    return text + ";"


def as_mermaid(cards: list[Card], arrows: list[Arrow], across: bool, caption: list[str]) -> str:
    lines = [f"flowchart {'LR' if across else 'TB'}"]
    for number, card in enumerate(cards):
        opening, closing = _MERMAID_SHAPES[card.kind]
        title = f"<b>{_mermaid_text(card.name)}</b>"
        if card.finding:
            title += f" <i>{card.finding}</i>"
        label = "<br/>".join(
            [title, *map(_mermaid_line, card.lines), *map(_mermaid_text, card.notes)]
        )
        lines.append(f'  n{number}{opening}"{label}"{closing}:::{_colour_name(card)}')
    lines += map(_mermaid_arrow, arrows)
    if caption:
        lines.append(f'  caption["{"<br/>".join(map(_mermaid_text, caption))}"]')
        lines.append("  style caption fill:none,stroke:none")
    for name in sorted(set(map(_colour_name, cards))):
        fill, line = _COLOURS[name]
        lines.append(f"  classDef {name} fill:{fill},stroke:{line},color:{_INK}")
    return "\n".join([*lines, ""])


def _mermaid_arrow(arrow: Arrow) -> str:
    label = ""
    if arrow.lag:
        label = f'|"t-{arrow.lag}"|'
    elif arrow.bootstrap_share is not None:
        label = f'|"{arrow.bootstrap_share:.0%}"|'
    return f"  n{arrow.source} {_MERMAID_ARROWS[arrow.kind]}{label} n{arrow.target}"


def _colour_name(card: Card) -> str:
    return "evidence" if card.finding else card.kind


def _dot_node(card: Card) -> str:
    """A node's attributes. Its label is a table in Graphviz's HTML, with a row for each state."""
    fill, line = _COLOURS[_colour_name(card)]
    name = _dot_text(card.name)
    shape = "hexagon" if card.kind == "utility" else "box"
    style = "rounded,filled" if card.kind == "chance" else "filled"
    looks = f'shape={shape}, style="{style}", color="{line}", fillcolor="{fill}"'
    if not (card.lines or card.notes):
        return f"{looks}, height=0.4, label=<<b>{name}</b>>"
    rows = [f'<tr><td colspan="3"><b>{name}</b></td></tr>']
    if card.finding:
        note = f'<font point-size="9" color="{_FAINT}"><i>{card.finding}</i></font>'
        rows.append(f'<tr><td colspan="3" cellpadding="0">{note}</td></tr>')
    rows += [_dot_line(state, line) for state in card.lines]
    for text in card.notes:
        note = f'<font point-size="10">{_dot_text(text, _NOTE_LENGTH)}</font>'
        rows.append(f'<tr><td colspan="3">{note}</td></tr>')
    table = f'<table border="0" cellspacing="0" cellpadding="2">{"".join(rows)}</table>'
    width = 1.8 if card.finding else 1
    return f'{looks}, penwidth={width}, margin="0.07,0.05", label=<{table}>'


def _dot_line(line: CardLine, colour: str) -> str:
    state = f'<font point-size="10">{_dot_text(line.state)}</font>'
    if line.p is None:
        return f'<tr><td colspan="3">{state}</td></tr>'
    filled = round(line.p * _BAR_POINTS)
    cells = [
        f'<td width="{width}" height="9" fixedsize="true" bgcolor="{fill}"></td>'
        for width, fill in ((filled, colour), (_BAR_POINTS - filled, "white"))
        if width
    ]
    size = f'cellspacing="0" cellpadding="0" width="{_BAR_POINTS}" height="9" fixedsize="true"'
    bar = f'<table border="0" {size}><tr>{"".join(cells)}</tr></table>'
    share = f'<font point-size="10">{_dot_text(percent(line.p))}</font>'
    return (
        f'<tr><td align="left" balign="left">{state}</td><td>{bar}</td>'
        f'<td align="right" width="38">{share}</td></tr>'
    )


def _dot_text(text: str, width: int = _LINE_LENGTH) -> str:
    """The text, wrapped and escaped for an HTML label.

    Graphviz reads backslash codes such as \\N even there, unless the backslash is doubled.
    """
    parts = [visible(text)]
    if len(parts[0]) > width:
        parts = textwrap.wrap(parts[0], width, break_on_hyphens=False) or [" "]
    escaped = [re.sub(r"""[&<>"'\[\]]""", lambda c: f"&#{ord(c[0])};", part) for part in parts]
    return "<br/>".join(escaped).replace("\\", "\\\\")


def _mermaid_line(line: CardLine) -> str:
    if line.p is None:
        return _mermaid_text(line.state)
    filled = round(line.p * _BAR_CHARACTERS)
    bar = "█" * filled + "░" * (_BAR_CHARACTERS - filled)
    share = percent(line.p).replace("<", "#lt;").replace(">", "#gt;")
    return f"{_mermaid_text(line.state)} {bar} {share}"


def _mermaid_text(text: str) -> str:
    """Every mark that HTML, Markdown or Mermaid could read becomes a character code."""
    return re.sub(r"[^\w ]|(?<![^\W_])_|_(?![^\W_])", lambda c: f"#{ord(c[0])};", visible(text))
