"""All text can be read: none is under 10 px, and none leaves its box or covers other text."""

import pytest

import bnq
from tests.explorer.browsers import eventually

LONG_TEXTS = """
variables:
  systolic_blood_pressure_morning: {states: [low, high], p: [0.999, rest]}
  systolic_blood_pressure_evening:
    states: [about the same as it was when it was measured in the morning, higher]
    p: {systolic_blood_pressure_morning=low: [0.9, rest], else: [0.45, rest]}
  Turnover:
    unit: EUR
    ranges: [0, 28620000, 38498512, 1234567890123]
    p: {systolic_blood_pressure_evening=higher: [0.2, 0.3, rest], else: [0.3, 0.3, rest]}
"""
ILLEGIBLE = """() => {
  const faults = [];
  const box = (element) => element.getBoundingClientRect();
  const isWithin = (a, b) =>
    a.left > b.left - 1 && a.right < b.right + 1 && a.top > b.top - 1 && a.bottom < b.bottom + 1;
  const overlaps = (a, b) =>
    Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 &&
    Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;
  const graph = document.getElementById("graph");
  const texts = [...graph.querySelectorAll("text")].filter((text) => box(text).width > 0);
  if (!texts.length) faults.push("there is no text");
  for (const [number, text] of texts.entries()) {
    const pixels = Number.parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a;
    const frame = text.closest(".card, .node")?.querySelector(".frame") ?? graph;
    if (pixels < 10) faults.push(`${text.textContent} has ${pixels} px`);
    if (!isWithin(box(text), box(frame))) faults.push(`${text.textContent} leaves its frame`);
    for (const other of texts.slice(0, number))
      if (overlaps(box(text), box(other)))
        faults.push(`${text.textContent} covers ${other.textContent}`);
  }
  for (const element of document.querySelectorAll("body, body :not(svg, svg *, input, select)")) {
    if (!box(element).width) continue;
    const name = `${element.tagName} ${element.textContent.slice(0, 40)}`;
    if (element.scrollWidth > element.clientWidth + 1 && element.clientWidth)
      faults.push(`${name} overflows`);
    if (box(element).right > innerWidth + 1) faults.push(`${name} leaves the window`);
    if (Number.parseFloat(getComputedStyle(element).fontSize) < 10) faults.push(`${name} is small`);
  }
  return faults;
}"""
IN_SIGHT = """(selector) => {
  const outer = document.getElementById("graph").getBoundingClientRect();
  return [...document.querySelectorAll(selector)].filter((element) => {
    const { left, right, top, bottom, width } = element.getBoundingClientRect();
    return width && left >= outer.left && right <= outer.right
      && top >= outer.top && bottom <= outer.bottom;
  }).length;
}"""


def at_both_widths(page):
    """The page as it opens in each window."""
    address = page.run("() => location.href")
    yield page
    page.open(address, 800)
    yield page


def ladder(tmp_path, count):
    """A network that is both wide and deep, with names as long as those of real files."""
    parents = [sorted({(node - 1) // 2, node - 4} & {*range(node)}) for node in range(count)]
    lines = ["variables:"]
    for node, above in enumerate(parents):
        condition = " and ".join(f"MEASURE_{parent}=low" for parent in above)
        p = f"{{{condition}: [0.2, rest], else: [0.6, rest]}}" if above else "[0.5, rest]"
        lines.append(f"  MEASURE_{node}: {{states: [low, high], p: {p}}}")
    (path := tmp_path / "ladder.yaml").write_text("\n".join(lines))
    return path


@pytest.mark.parametrize(
    ("network", "fragment"),
    [
        ("asia", "#g=asia=yes&g=xray=yes&g=smoke=no&pin=&card=lung&tab=why"),
        ("cooling", "#g=Flood=yes&g=Overheat=no"),
    ],
)
def test_examples_open_legibly(opened, network, fragment):
    for page in at_both_widths(opened(network, fragment=fragment)):
        assert page.run(ILLEGIBLE) == []
        assert page.run(IN_SIGHT, ".card, .node") == len(bnq.load(network).parts)


def test_a_few_tall_cards_open_with_their_bars_and_fit_shows_them_all(opened):
    for page in at_both_widths(opened("risk")):
        assert page.run(ILLEGIBLE) == []
        cards_in_sight = page.run(IN_SIGHT, ".card")
        assert cards_in_sight >= 2
        assert page.texts("#hint")[0].startswith("Drag") == (cards_in_sight < 6)
        page.click("#fit")
        assert page.run(ILLEGIBLE) == []
        assert page.run(IN_SIGHT, ".card, .node") == 6


def test_long_names_and_numbers_are_whole(opened, tmp_path):
    (path := tmp_path / "long.yaml").write_text(LONG_TEXTS)
    fragment = "#g=systolic_blood_pressure_morning=high&card=Turnover&tab=why"
    for page in at_both_widths(opened(path, fragment=fragment)):
        assert page.run(ILLEGIBLE) == []
        assert page.texts(".card .name") == list(bnq.load(path))
        assert "38498512 to 1234567890123" in page.texts(".state tspan")
    assert "28620000 to 38498512" in page.download("#save")


def test_a_larger_network_opens_as_names_and_a_click_zooms_in(opened, tmp_path):
    page = opened(ladder(tmp_path, 37))
    assert (page.run(ILLEGIBLE), page.run(IN_SIGHT, ".node")) == ([], 37)
    page.resize(800)
    eventually(lambda: page.run(IN_SIGHT, ".node") == 37)
    page.reload()
    assert (page.run(ILLEGIBLE), page.run(IN_SIGHT, ".node")) == ([], 37)
    page.click("#node-20")
    assert (page.texts("#findings li"), page.run(IN_SIGHT, "#card-20")) == ([], 1)
    for _ in range(4):
        assert page.run(ILLEGIBLE) == []
        page.click("#farther")
    assert page.run(IN_SIGHT, ".card") == 0


def test_names_give_way_to_dots_rather_than_shrink(opened, tmp_path):
    page = opened(ladder(tmp_path, 160), width=800)
    assert page.run(ILLEGIBLE) == []
    assert 10 < page.run(IN_SIGHT, ".node") < 160
