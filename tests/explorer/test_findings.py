"""What a click or a typed text does to the findings, and what the page then says."""

import pytest

import bnq
from tests.explorer.helpers import api_for, copy_of, replace_in
from tests.generators import network_from_parents

pytestmark = pytest.mark.filterwarnings("ignore::bnq.BnqWarning")
LABELLED = """
variables:
  bp: {label: Blood pressure (mm Hg), states: [low, high], p: [0.7, rest]}
  e: {label: Vitamin E (mg), states: [low, high], p: [0.5, rest]}
  left: {label: Pump, states: [ok, fail], p: [0.9, rest]}
  right: {label: Pump, states: [ok, fail], p: [0.8, rest]}
"""


def after_typing(api, *texts):
    findings = []
    for text in texts:
        findings = api.answer("edit", {"findings": findings, "text": text})["findings"]
    return findings


def notes_of(page):
    return " ".join(block["text"] for block in page["blocks"] if block["kind"] == "note")


@pytest.mark.parametrize(
    ("network", "texts", "findings"),
    [
        ("repair", ["Total=1200", "Total=5500"], ["Total=5500"]),
        ("repair", ["Total>100", "Total<5000"], ["Total > 100", "Total < 5000"]),
        ("repair", ["Total>100", "Total=50"], ["Total=50"]),
        (
            "wear",
            ["Vibration@9=5", "Vibration@8=1", "Vibration@9=2"],
            ["Vibration@8=1", "Vibration@9=2"],
        ),
        ("asia", ["smoke=YES", "do(smoke=no)"], ["do(smoke=no)"]),
        ("fever", ["Fever!=high", "Fever!=none"], ["Fever!=high", "Fever!=none"]),
    ],
)
def test_a_new_value_replaces_the_old_and_limits_add_up(network, texts, findings):
    unspaced = [text.replace(" ", "") for text in after_typing(api_for(network), *texts)]
    assert unspaced == [text.replace(" ", "") for text in findings]


def test_findings_that_are_typed_together_may_conflict():
    api = api_for("asia")
    findings = after_typing(api, "smoke=yes, smoke=no")
    assert api.answer("bars", {"findings": findings})["conflict"] == ["smoke=yes", "smoke=no"]


@pytest.mark.parametrize(
    ("network", "text", "mode"),
    [
        ("asia", "smoke=YES", "observed"),
        ("asia", "smoke!=yes", "excluded"),
        ("asia", "not smoke=yes", "excluded"),
        ("asia", "either in {no}", "among"),
        ("asia", "do(smoke=no)", "set"),
        ("asia", "do(smoke ~ {yes: 0.3, no: 0.7})", "randomised"),
        ("asia", "smoke ~ {yes: 3, no: 1}", "weighted"),
        ("repair", "Temp=95", "observed"),
        ("repair", "Insure=no", "decided"),
    ],
)
def test_each_kind_of_finding_marks_its_card_and_a_click_takes_it_back(network, text, mode):
    api = api_for(network)
    (mark,) = api.answer("marks", {"findings": [text]})["findings"]
    (card,) = [c for c in api.answer("drawing", {})["cards"] if c["name"] in mark["variables"]]
    marked = [line["is"] for line in card["lines"] if line["is"] in mark["lines"]]
    assert mark["mode"] == mode and marked
    click = {"findings": [text], "line": marked[0], "text": marked[0]}
    assert api.answer("edit", click)["findings"] == []


def test_a_finding_that_no_longer_fits_is_set_aside(tmp_path):
    api = api_for(path := copy_of("asia", tmp_path))
    expected = api.answer("bars", {"findings": ["smoke=yes"]})["chances"]
    replace_in(path, "xray", "scan")
    api.answer("file", {})
    bars = api.answer("bars", {"findings": ["xray=yes", "smoke=yes"]})
    assert bars["chances"] == expected and "xray=yes is set aside" in bars["remarks"][0]


def test_an_impossible_pin_is_named_and_leaves_the_beliefs_live():
    bars = api_for("asia").answer("bars", {"pinned": ["tub=yes", "either=no"]})
    assert bars["texts"][3][0] == "5.5%" and "The pin is set aside" in bars["remarks"][0]


def test_the_box_knows_the_headings_of_the_cards(tmp_path):
    (path := tmp_path / "labelled.yaml").write_text(LABELLED)
    api = api_for(path)
    headings = [card["title"] for card in api.answer("drawing", {})["cards"]]
    assert headings[2:] == ["Pump (left)", "Pump (right)"]
    typed = ["blood pressure (mm Hg)=high, Vitamin E (mg)=low", "Pump (right)=ok"]
    assert after_typing(api, *typed) == ["bp=high", "e=low", "right=ok"]
    assert api.answer("edit", {"text": "P(Vitamin E (mg)=low)"})["query"] == "P(e=low)"
    assert "label of left, right" in api.answer("edit", {"text": "Pump=ok"})["error"]


def test_a_name_without_a_step_means_the_shown_one_and_a_late_step_is_refused():
    api = api_for("wear")
    assert api.answer("edit", {"text": "Wear=worn", "step": 4})["findings"] == ["Wear@4=worn"]
    assert "steps 0 to 29. Raise `steps`" in api.answer("edit", {"text": "Wear@30=worn"})["error"]


def test_what_was_set_is_not_taken_for_an_observation():
    api, view = api_for("asia"), {"findings": ["do(smoke=yes)"], "tab": "why", "subject": "lung"}
    assert api.answer("bars", view)["status"] == ["Exact"]
    advice = notes_of(api.answer("page", view))
    assert "click a state" in advice and "do(smoke=yes)" in advice and "bar" not in advice
    view = {"findings": ["do(smoke=yes)", "lung=yes"]}
    assert "P(what was seen | what was set) = 0.1000" in api.answer("bars", view)["status"]


def test_observe_next_lists_every_variable(tmp_path):
    network = network_from_parents([[]] + [[0]] * 20)
    bnq.save(network, tmp_path / "star.yaml")
    view = {"tab": "rank", "subject": network.variables[0].name}
    assert len(api_for(tmp_path / "star.yaml").answer("page", view)["blocks"][-1]["rows"]) == 20


def test_the_bars_have_the_intervals_that_a_query_gives(tmp_path):
    asia = bnq.load("asia")
    bnq.save(bnq.fit(bnq.Engine(asia).sample(300, seed=0), asia), path := tmp_path / "fitted.yaml")
    low, high, _ = api_for(path).answer("intervals", {"findings": ["dysp=yes"]})["whiskers"][2][0]
    answer = bnq.Engine(bnq.load(path)).query("P(smoke=yes | dysp=yes)")
    assert (low, high) == pytest.approx(answer.data_interval)


def test_a_setting_outlives_its_parameter(tmp_path):
    api = api_for(path := copy_of("cooling", tmp_path), {"motor": 0.05, "unknown": 0.001})
    replace_in(path, "unknown", "other")
    assert api.answer("file", {})["version"] == 1
    bars = api.answer("bars", {})
    assert bars["command"].endswith("'P(*)' --set motor=0.05") and "unknown" in bars["remarks"][0]
