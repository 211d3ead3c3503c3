"""What a user does on the page, in each browser."""

from xml.etree import ElementTree

import bnq
from tests.explorer.browsers import eventually
from tests.explorer.helpers import copy_of, replace_in

TUB, SMOKE, LUNG, EITHER, XRAY = 1, 2, 3, 5, 6
BOX, SEARCH, NUMBER, CHIPS = "#entry input", "#search input", "#number input", "#findings span"
COIN = "variables:\n  '<img src=x>': {states: ['<b>', t], p: [0.25, rest], description: '<i>'}\n"


def line(card, state=0):
    return f"#line-{card}-{state}"


def share(page, card, state=0):
    return page.text(f"{line(card, state)} .share")


def card_number(network, name):
    return [part.name for part in bnq.load(network).parts].index(name)


def open_tab(page, title):
    page.click(f"#tabs :nth-child({page.texts('#tabs button').index(title) + 1})")


def copied_command(page):
    page.click("#copy")
    eventually(lambda: page.texts("#copy.done"))
    page.click(BOX)
    page.press("Control+v")
    return page.run(
        "() => { const box = document.activeElement, text = box.value; "
        "box.form.reset(); return text; }"
    )


def fills(picture, kind):
    shapes = ElementTree.fromstring(picture).iter()
    return {shape.get("fill") for shape in shapes if shape.get("class") == kind}


def test_clicks_undo_and_the_address(opened):
    page = opened("asia")
    page.click(line(XRAY))
    assert share(page, LUNG) == "48.9%"
    page.click(line(SMOKE), "Alt")
    page.click(line(TUB), "Shift")
    page.reload()
    assert page.texts(CHIPS) == ["xray=yes", "do(smoke=yes)", "tub!=yes"]
    page.click("#clear")
    assert share(page, LUNG) == "5.5%"
    page.click("#undo")
    page.click(line(XRAY))
    assert share(page, LUNG) == "10.0%"
    assert copied_command(page) == "bnq query asia 'P(*)' -g 'do(smoke=yes)' -g 'tub!=yes'"
    page.click(line(TUB))
    page.click(line(SMOKE), "Shift")
    assert page.texts(CHIPS) == []


def test_undo_covers_the_pin_and_works_from_the_box(opened):
    page = opened("asia")
    page.click("#pin")
    page.enter(BOX, "xray=yes")
    assert page.text(f"{line(LUNG)} .margin") == "+43.4"
    page.press("Control+z")
    assert (page.texts(CHIPS), page.text("#pinned")) == ([], "Compared with: no findings")
    page.press("Control+z")
    assert page.text("#pinned") == ""
    page.press("Control+Shift+Z", "Control+y")
    assert page.text(f"{line(LUNG)} .margin") == "+43.4"


def test_a_conflict_is_greyed_and_cannot_be_pinned(opened):
    page = opened("asia", fragment="#g=smoke=YES&g=tub=yes")
    assert page.text(f"#card-{SMOKE} .badge") == "observed"
    live = page.download("#save")
    page.click(line(EITHER, 1))
    assert page.texts("#findings .conflict span") == ["⚠ tub=yes", "⚠ either=no"]
    assert (len(page.texts(".card.conflict")), share(page, XRAY)) == (2, "98.0%")
    stale = page.download("#save")
    assert "impossible" in stale and "98.0%" in stale
    assert len(fills(stale, "bar")) == 1 and fills(stale, "bar").isdisjoint(fills(live, "bar"))
    page.click("#error button")
    assert page.texts("#error") == []
    page.click("#pin")
    page.click("#clear")
    assert (share(page, LUNG), page.text("#pinned")) == ("5.5%", "")


def test_the_keyboard_and_the_panel(opened):
    page = opened("asia")
    page.press("/", "X", "r", "Enter", "ArrowDown", "ArrowUp", "Enter")
    assert page.texts(CHIPS) == ["xray=yes"]
    page.enter(SEARCH, "lung")
    for tab, text in (("Observe next", "either"), ("Table", "0.9900"), ("Why", "+0.4337")):
        open_tab(page, tab)
        assert text in page.text("#blocks")
    page.run("() => document.getElementById('aim').focus()")
    page.press("ArrowDown")
    page.reload()
    assert (page.text("#subject"), "-0.4337" in page.text("#blocks")) == ("lung", True)
    assert copied_command(page) == "bnq why asia 'P(lung=no)' -g xray=yes"
    page.click("#best")
    assert "★" in page.text(line(LUNG))
    page.enter(BOX, "P(tub=yes)")
    assert (page.text("#subject"), "0.0924" in page.text("#blocks")) == ("Query", True)
    page.enter(BOX, "smok=no")
    assert "Did you mean smoke" in page.text("#entry-error")


def test_the_hint_follows_the_mode(opened):
    page = opened("asia")
    page.click("#mode [value=not]")
    page.click(line(TUB))
    assert (page.texts(CHIPS), "rule it out" in page.text("#hint")) == (["tub!=yes"], True)


def test_late_answers_and_a_server_that_comes_back(opened):
    page = opened("asia")
    page.run("""() => {
      const usual = (window.usualFetch = fetch.bind(window));
      window.fetch = async (address, { signal, ...options }) => {
        if (!address.includes("bars")) return usual(address, options);
        window.fetch = usual;
        const reply = await usual(address, options);
        await new Promise((resolve) => { window.release = resolve; });
        return reply;
      };
      location.hash = "g=xray=yes";
    }""")
    eventually(lambda: page.run("() => Boolean(window.release)"))
    page.run("() => { location.hash = 'g=xray=no'; }")
    eventually(lambda: share(page, LUNG) == "0.1%")
    page.run("() => window.release()")
    page.settle()
    assert share(page, LUNG) == "0.1%"
    page.run("() => { window.fetch = () => Promise.reject(new TypeError()); }")
    page.run("() => { location.hash = ''; }")
    eventually(lambda: "has stopped" in page.text("#stopped"))
    page.run("() => { window.fetch = window.usualFetch; }")
    page.wait_for(line(LUNG), "5.5%")
    assert page.texts("#stopped") == []


def test_the_file_is_followed_and_its_names_stay_text(opened, tmp_path):
    (path := tmp_path / "coin.yaml").write_text(COIN)
    page = opened(path)
    page.enter(SEARCH, "<img")
    assert "<b>" in page.text("#blocks")
    replace_in(path, "0.25", "oops")
    page.wait_for("#problems", "Line 2")
    assert share(page, 0) == "25.0%"
    replace_in(path, "oops", "0.125")
    page.wait_for(line(0), "12.5%")
    assert page.texts("#problems, img, b, #description i") == []


def test_a_typed_number_outlives_changes_to_the_file(opened, tmp_path):
    page = opened(path := copy_of("repair", tmp_path), fragment="#card=Total")
    temp, total = card_number("repair", "Temp"), card_number("repair", "Total")
    page.enter(NUMBER, "5500")
    page.enter(NUMBER, "1200")
    assert (page.texts(CHIPS), page.text(f"#card-{total} .badge")) == (["Total=1200"], "observed")
    # Only a new seal costs 1200, and it has the chances 0.13, 0.13 and 0.4 in the three ranges.
    assert share(page, temp) == f"{0.7 * 0.13 / (0.9 * 0.13 + 0.1 * 0.4):.1%}"
    replace_in(path, "[0.7, 0.2, 0.1]", "[0.3, 0.2, 0.5]")
    page.wait_for(line(temp), f"{0.3 * 0.13 / (0.5 * 0.13 + 0.5 * 0.4):.1%}")
    assert (page.texts(CHIPS), page.texts("#notices .fault")) == (["Total=1200"], [])
    page.enter(BOX, "Temp=95")
    replace_in(path, "Total", "Bill")
    page.wait_for("#remarks.remark", "Total=1200 is set aside")
    assert share(page, card_number("repair", "Parts")) == "30.0%"


def test_decisions_and_steps(opened):
    page = opened("wildcatter")
    assert "best: yes, worth 22.5" in page.text("#cards")
    page.click(".card.decision .line")
    assert page.text(".card.decision.known .badge") == "decided"
    page = opened("umbrella")
    page.click(line(1))
    page.run("() => document.getElementById('step').focus()")
    page.press("ArrowRight")
    p = bnq.Engine(bnq.load("umbrella")).query("P(Rain@1=yes | Umbrella@0=yes)").p
    assert (share(page, 0), page.text("#card-1 .badge")) == (f"{p:.1%}", "step 0")


def test_a_histogram_follows_clicked_ranges_and_typed_numbers(opened, tmp_path):
    path = tmp_path / "reading.yaml"
    path.write_text("variables:\n  Mu: {formula: 'normal(0, 1)'}\n  Y: {formula: 'normal(Mu, 1)'}")
    page = opened(path)
    page.click(line(0, page.texts("#card-0 .state").index("0.5 to 1")))
    assert page.text(f"{line(0)} .state") == "under 0.55"
    page.click(line(0))
    assert page.texts(CHIPS) == ["0.5 <= Mu < 1", "Mu < 0.55"]
    page.enter(BOX, "Mu=3")
    assert page.texts(CHIPS) == ["Mu=3"]
    assert page.texts("#card-1 .note") == ["mean 3", "std. deviation 1"]
    page.click(line(0))
    page.enter(BOX, "Y=3")
    assert page.texts("#card-0 .note") == ["mean 1.5", "std. deviation 0.7071"]
    assert "Exact" in page.text("#status")


def test_an_estimate_has_error_bars_and_a_refusal_leaves_the_bars(opened):
    page = opened("risk", fragment="#best=1")
    assert "standard error" in page.text("#status") and "±" in page.text("#cards .margin")
    assert "estimate, by simulation" in page.download("#save")
    assert "no most probable state" in page.text("#remarks.remark")


def test_a_fitted_belief_has_its_interval(opened, tmp_path):
    coin = bnq.Network([bnq.Variable("Coin", ["heads", "tails"], [], [0.5, 0.5])])
    bnq.save(bnq.fit({"Coin": ["heads", "tails"] * 50}, coin), tmp_path / "coin.yaml")
    page = opened(tmp_path / "coin.yaml")
    page.wait_for(f"{line(0)} .margin", "40\N{EN DASH}60")  # 50% ± 1.96 × 5 points
    assert page.texts(f"{line(0)} .whisker[d^=M]") and "95%" in page.text("#status")


def test_parameters_move_the_beliefs_and_the_expectations(opened):
    page = opened("cooling", "--set", "motor=0.05")
    motor, flood = card_number("cooling", "PumpC.Motor"), card_number("cooling", "Flood")
    assert share(page, motor) == "10.0%"
    page.wait_for("#expectations .fault", "P(Overheat=yes) < 0.01 fails")
    page.enter("[aria-label=flood]", "0.004")
    assert (share(page, flood), share(page, motor)) == ("0.4%", "10.0%")
    assert copied_command(page) == "bnq query cooling 'P(*)' --set motor=0.05 --set flood=0.004"
    page.enter("[aria-label=motor]", "0.9")
    assert "motor=0.9" in page.text("#error")
    page.enter("[aria-label=motor]", "0.01")
    page.wait_for("#expectations", "3 of 3")
    page.click("[aria-label='Move motor']")  # in the middle of 0.01 to 0.06
    assert 6.5 < float(share(page, motor).removesuffix("%")) < 7.5
