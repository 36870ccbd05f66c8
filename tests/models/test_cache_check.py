"""A server may get other weights under the same name."""

import json
from random import Random

import pytest

from promptopt.errors import BudgetSpent
from promptopt.models import Budget, cache_check
from tests.fake_server import Reply
from tests.models.kit import OPENAI, ask, choice

ROWS = [choice(f"row {number}") for number in range(60)]


def saying_yes_to(numbers):
    def reply(messages, schema):
        number = int(messages[-1]["content"].split()[1])
        return json.dumps({"label": "yes" if number in numbers else "no"})

    return reply


def positives(answers):
    return {number for number, answer in enumerate(answers) if "yes" in answer.text}


@pytest.fixture
def later(server, cache, monkeypatch):
    """The answers are cached, and too old to be trusted unchecked."""
    server.reply = saying_yes_to({40, 45, 50})
    ask(cache, "fake:m", ROWS)
    monkeypatch.setattr(cache_check, "TRUSTED_SECONDS", -1)


def test_the_same_weights_cost_a_few_calls(later, cache):
    answers, models = ask(cache, "fake:m", ROWS)
    assert (positives(answers), models.usage.calls) == ({40, 45, 50}, 8)


def test_other_weights_are_noticed_by_the_rare_class_and_for_good(
    later, server, cache, monkeypatch, caplog
):
    server.reply = saying_yes_to({59})
    assert positives(ask(cache, "fake:m", ROWS[:55])[0]) == set()
    assert "no longer gives its cached answers" in caplog.text
    monkeypatch.setattr(cache_check, "TRUSTED_SECONDS", 300)
    answers, models = ask(cache, "fake:m", ROWS)
    assert (positives(answers), models.usage.calls) == ({59}, 5)


def test_other_probabilities_show_other_weights(later, server, cache):
    same_labels, even = server.reply, {"yes": 0.5, "no": 0.5}
    server.reply = lambda *asked: Reply(same_labels(*asked), probabilities=even)
    assert ask(cache, "fake:m", ROWS)[0][-1].probabilities == pytest.approx(even)


def test_a_noisy_server_keeps_its_cache(later, server, cache):
    steady, dice = server.reply, Random(0)
    server.reply = lambda *asked: '{"label": "yes"}' if dice.random() < 0.1 else steady(*asked)
    for _ in range(5):
        assert positives(ask(cache, "fake:m", ROWS)[0]) == {40, 45, 50}


def test_only_a_required_check_stops_when_it_cannot_ask(later, cache, caplog):
    assert positives(ask(cache, "fake:m", ROWS, budget=Budget(max_calls=0))[0]) == {40, 45, 50}
    assert "could not be checked" in caplog.text
    with pytest.raises(BudgetSpent):
        ask(cache, "fake:m", ROWS, budget=Budget(max_calls=0), check_cache=True)


def test_a_priced_model_is_checked_only_on_request(later, server, cache, caplog):
    caplog.set_level("INFO")
    ask(cache, OPENAI, ROWS[:9])
    assert "from the cache" not in caplog.text
    server.reply = saying_yes_to(range(60))
    assert ask(cache, OPENAI, ROWS[:9])[1].usage.calls == 0
    assert "came from the cache" in caplog.text
    assert len(positives(ask(cache, OPENAI, ROWS[:9], check_cache=True)[0])) == 9
