"""The server's guards, and the numbers that it gives."""

import json
import shlex
import signal
import sys
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pytest

import bnq
from bnq.api.time import is_plain
from bnq.explorer.panels import PAGES
from bnq.runtime.budget import Deadline, check_time
from tests.explorer.helpers import api_for, explorer
from tests.generators import grid

pytestmark = pytest.mark.filterwarnings("ignore::bnq.BnqWarning")


def sent(address, path="/api/bars", body="{}", token=None, **headers):
    parts = urlsplit(address)
    connection = HTTPConnection(parts.netloc, timeout=20)
    query = parts.query if token is None else f"token={token}"
    connection.request("POST" if body else "GET", f"{path}?{query}", body, headers)
    return connection


def test_the_guards():
    with explorer("asia") as (process, address):
        assert address.startswith("http://127.0.0.1:")
        for status, request in [
            (200, {}),
            (403, {"token": ""}),
            (403, {"token": "%C3%A9", "path": "/", "body": None}),
            (403, {"Host": "other.example"}),
            (403, {"Origin": "http://other.example"}),
            (404, {"path": "/page/../api.py", "body": None}),
            (404, {"path": "/api/answer"}),
            (413, {"body": " " * 270_000}),
            (400, {"body": "[" * 100_000}),
            (400, {"body": "7"}),
            (200, {"body": '{"findings": [7], "step": -1}'}),
        ]:
            response = sent(address, **request).getresponse()
            assert response.status == status, request
            assert "default-src 'none'" in response.headers["content-security-policy"]
        with explorer("asia", "--port", str(urlsplit(address).port)) as (second, _):
            assert "Try another --port" in second.stderr.read()
        process.send_signal(signal.SIGINT)
        assert (process.wait(5), "Traceback" in process.stderr.read()) == (130, False)


def test_slow_work_holds_up_neither_other_requests_nor_ctrl_c(tmp_path):
    bnq.save(grid(24), tmp_path / "n.yaml")
    with explorer(tmp_path / "n.yaml", "--memory", "200MB") as (process, address):
        slow = sent(address)
        time.sleep(0.2)
        assert json.load(sent(address, "/api/file").getresponse())["name"] == "n.yaml"
        process.send_signal(signal.SIGINT)
        assert process.wait(5) == 130
        slow.close()


def test_a_cancelled_deadline_ends_the_work_within_it():
    with Deadline(9) as outer, Deadline(5), pytest.raises(bnq.BudgetError):
        outer.cancel()
        check_time()


def test_budgets_hold(tmp_path):
    bnq.save(grid(24), tmp_path / "n.yaml")
    assert "`timeout`" in api_for(tmp_path / "n.yaml", timeout=0.01).answer("bars", {})["error"]


def test_without_the_extra(bnq_cli, monkeypatch):
    monkeypatch.delitem(sys.modules, "bnq.explorer.server", raising=False)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "pip install '.[explore]'" in bnq_cli("explore", "asia").stderr


@pytest.mark.parametrize("name", [example.name for example in bnq.examples()])
def test_every_page_of_every_example_and_its_command(name, bnq_cli):
    api = api_for(name, steps=None if is_plain(bnq.load(name)) else 3)
    drawing = api.answer("drawing", {})
    cards = drawing["cards"]
    chance_cards = [card for card in cards if card["kind"] == "chance"]
    number, prior = cards.index(chance_cards[0]), api.answer("bars", {})
    lines, chances = prior["histograms"][number] or cards[number]["lines"], prior["chances"][number]
    decided = [card["lines"][0]["is"] for card in cards if card["kind"] == "decision"]
    view = {"findings": [*decided, lines[np.argmax(chances)]["is"]], "pinned": []}
    replies = [api.answer("bars", view | {"best": True})]
    if not cards[number]["hasHistogram"]:
        assert (max(replies[0]["chances"][number]), replies[0]["priors"][number]) == (1, chances)
    subject = chance_cards[-1]
    for tab in PAGES:
        if tab == "query" or (tab == "decide" and not drawing["canDecide"]):
            continue
        reply = api.answer("page", {"tab": tab, "subject": subject["name"]})
        may_be_refused = subject["isNumeric"] and tab in ("why", "rank")
        if not (may_be_refused and "error" in reply):
            replies.append(reply)
    for reply in replies:
        assert not reply["command"] or bnq_cli(*shlex.split(reply["command"])[1:]).exit_code == 0
