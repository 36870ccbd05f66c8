"""The analyst, on a small invented corpus, against the fake server."""

import asyncio
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from promptopt.api.task import Task
from promptopt.errors import BudgetSpent, Stopped
from promptopt.gate.evidence import Gain
from promptopt.models import Budget, record_consent
from promptopt.optimize.error_report import error_report, sample_for_errors
from promptopt.optimize.proposers.analyst import Analyst, agent
from promptopt.optimize.proposers.analyst.tools import DRAFTS
from promptopt.optimize.proposers.base import ProposerContext
from promptopt.optimize.proposers.lineup import is_small
from promptopt.optimize.record import Notebook, Trial, new_item
from promptopt.program.edits import Add, Remove, Replace
from promptopt.stages.base import PredictContext
from tests.corpora import DECOY, FALSE_FRIEND, labeller, posts
from tests.fake_server import Reply
from tests.optimize.scripts import EVERY_SYMPTOM, files_of, small, trials


class Bench:
    """Gives an analyst's answers in turn. Each is a value, or a function of the conversation."""

    def __init__(self, server):
        self.server, self.asked, self.drafted = server, [], []

    def script(self, *answers):
        def reply(messages, schema):
            if "rules" in schema["properties"]:
                return json.dumps({"rules": []})
            if schema["properties"].keys().isdisjoint({"proposals", "edits"}):
                return labeller(messages, schema)
            self.asked.append((messages, schema))
            answer = answers[min(len(self.asked), len(answers)) - 1]
            answer = answer(messages, schema) if callable(answer) else answer
            return answer if isinstance(answer, str | Reply) else json.dumps(answer)

        self.server.reply, self.asked = reply, []

    def run(self, *answers, mode="auto", model="fake:big", earlier=(), budget=None):
        """One round, with no loop around it. Each draft is said to gain the same."""
        self.script(*answers)
        record_consent(model)
        return asyncio.run(self._run(model, mode, earlier, budget))

    async def _run(self, model, mode, earlier, budget):
        session = Task("t")._session()
        pipeline = session.pipeline(session.working)
        stage, self.notebook = pipeline.prompt(), Notebook()
        async with session.models() as models:
            context = PredictContext(models, "fake:m")
            rows = await sample_for_errors(pipeline, stage, stage.train_pool.rows, context, 16, 0)
            self.report = await error_report(stage, rows, context, 0)

        async def errors():
            return self.report

        async def draft(edits):
            self.drafted.append(edits)
            return Gain(0.1, 0.05, 64)

        context = ProposerContext(
            stage, session.checks, earlier, self.notebook, errors, draft, None
        )
        async with session.models(budget) as models:
            analyst = Analyst(models.get(model), mode)
            self.estimate = analyst.estimate(self.report)
            return await analyst.propose(context)

    def told(self, turn):
        return self.asked[turn][0][-1]["content"]

    @property
    def everything(self):
        return "\n".join(message["content"] for messages, _ in self.asked for message in messages)


@pytest.fixture
def bench(start, server):
    start("spans")
    return Bench(server)


def rule(text):
    return {"action": "add_rule", "group": "decisions", "text": text}


def calls(*made, notes=""):
    return {"notes": notes, "calls": made, "proposals": []}


def proposals(*bundles, notes=""):
    made = [{"reason": "why", "edits": edits} for edits in bundles]
    return {"notes": notes, "calls": [], "proposals": made}


def one_shot(*edits):
    return {"reason": "why", "edits": edits}


def draft(text):
    return {"tool": "draft", "edits": [rule(text)]}


def test_it_searches_and_browses_and_each_row_that_it_sees_is_noted(bench):
    search = {"tool": "search", "phrase": FALSE_FRIEND.upper(), "page": 1}
    browse = {"tool": "browse", "label": "drug", "page": 1}
    [trial] = bench.run(calls(search), calls(browse), proposals([rule(EVERY_SYMPTOM)]))
    count = sum(FALSE_FRIEND in post["text"] for post in small("spans")["train"])
    assert f'{count} texts, {{"unmarked": {count}}}' in bench.told(1)
    assert "browse: 15 texts" in bench.told(2) and "lunch" not in bench.told(2)
    shown = set(re.findall(r"^(\w{16}) ", bench.everything, re.MULTILINE))
    assert shown < set(trial.read) and len(trial.read) < 60


def test_optimize_scores_drafts_on_unread_rows_and_commits_the_better_proposal(cli, bench):
    rivals = [rule(f"Mark {DECOY}.")], [rule(EVERY_SYMPTOM)]
    bench.script(calls(draft(f"Mark {DECOY}."), draft(EVERY_SYMPTOM)), proposals(*rivals))
    result = cli.json("optimize", "t", "--only", "analyst", "--rounds", 1, "--train-rows", 16)
    assert re.findall(r"it gained ([+-])0.* on (\d+) rows", bench.told(1)) == [
        ("-", "36"),
        ("+", "36"),
    ]
    assert [trial["verdict"] for trial in trials()] == ["rejected", "accepted"]
    assert result["test"]["after"] > result["test"]["before"]
    assert cli.json("log", "t")["versions"][1]["proposer"] == "analyst"


def test_its_notes_last_between_rounds_and_runs(cli, bench):
    command = ("optimize", "t", "--only", "analyst", "--train-rows", 12)
    look = calls({"tool": "errors"})
    bench.script(look, proposals(notes="Ruled out moods."), look, proposals(notes="Next, doses."))
    cli(*command, "--rounds", 2)
    assert ["Ruled out moods." in asked[1]["content"] for asked, _ in bench.asked[::2]] == [
        False,
        True,
    ]
    bench.script(look, proposals())
    cli(*command, "--rounds", 1, "--seed", 1)
    assert "Next, doses." in bench.asked[0][0][1]["content"]


def test_a_proposal_may_bundle_edits(bench):
    pair = [
        {"action": "add_example", "category": "types", "text": text, "answer": answer}
        for text, answer in [("I have gout.", {"symptom": ["gout"]}), ("I read on gout.", {})]
    ]
    merge = [
        {"action": "rewrite", "id": "tight", "text": "One tight span a mention."},
        {"action": "remove", "id": "one-each"},
    ]
    trials = bench.run(proposals(pair, merge))
    assert [[type(edit) for edit in t.edits] for t in trials] == [[Add, Add], [Replace, Remove]]


def test_a_rewritten_request_for_reasoning_still_gets_its_field(bench):
    with Path("prompts/t/instruction.yaml").open("a") as file:
        file.write("- {id: think, text: Reason first., reasoning: true}\n")
    [trial] = bench.run(proposals([{"action": "rewrite", "id": "think", "text": "Reason well."}]))
    assert trial.edits[0].item.reasoning


UNSOUND = {
    "the limit is four words": rule(posts("train")[3]["text"]),
    "no item has the id": {"action": "remove", "id": "nothing"},
    "no training text": {"action": "add_train_row", "category": "types", "row": "0" * 16},
    "not one of the labels": {"action": "describe_label", "label": "mood", "text": "Moods."},
    "lacks or misnames 'group'": {"action": "add_rule", "text": "No group."},
    "each quote": {
        "action": "add_example",
        "category": "a",
        "text": "Hi",
        "answer": {"drug": ["x"]},
    },
}


def test_an_unsound_proposal_comes_back_to_be_mended(bench):
    for number, (cause, edit) in enumerate(UNSOUND.items()):
        script = proposals([edit], [rule("Sound.")]), proposals([rule("Mended.")])
        found = bench.run(*script, model=f"fake:big{number}")
        assert "Proposal 1 would be refused" in bench.told(1) and cause in bench.told(1)
        assert [trial.edits[0].item.text for trial in found] == ["Sound.", "Mended."]


def test_it_is_told_of_trains_names_and_numbers_and_never_of_devs(cli, server):
    splits = small("spans")
    splits["train"][0]["text"] += " Ask Dr Vandermolen."
    splits["dev"][0]["text"] += " Ring 555 0142 77."
    cli("init", "t", *files_of(splits), "--model", "fake:m")
    bench, guess = Bench(server), [rule("Skip 555 0142 77.")]
    found = bench.run(proposals([rule("Skip what Vandermolen says.")], guess), proposals())
    assert "it copies 'Vandermolen'" in bench.told(1) and "Proposal 2" not in bench.told(1)
    assert len(found) == 1  # The gate refuses it, out of the analyst's sight.


def test_a_change_that_has_lost_comes_back_instead_of_using_up_a_proposal(bench):
    lost = [
        t.model_copy(update={"verdict": "rejected"}) for t in bench.run(proposals([rule("A.")]))
    ]
    [trial] = bench.run(proposals([rule("A.")]), proposals([rule("B.")]), earlier=lost)
    assert "has been tried" in bench.told(1)
    assert trial.edits[0].item.text == "B."


def test_a_bad_call_is_answered_with_its_cause(bench):
    bad = {
        "the tools are": {"tool": "shell"},
        "must be an object": "search",
        "at least one word": {"tool": "search", "phrase": "?!"},
        "wrong type": {"tool": "search", "phrase": ["a"]},
        "no page 99": {"tool": "errors", "page": 99},
        "No label": {"tool": "browse", "label": "mood"},
        "no training text": {"tool": "read", "rows": ["dev-1"]},
        "blank": draft(" "),
    }
    made = [*bad.values()]
    assert bench.run(calls(*made[:4]), calls(*made[4:]), proposals([rule("Fine.")]))
    failures = re.findall("This call failed: .*", bench.told(1) + bench.told(2))
    assert all(cause in said for cause, said in zip(bad, failures, strict=True))


def test_turns_and_drafts_are_bounded(bench):
    def greedy(messages, schema):
        if "calls" not in schema["properties"]:
            return proposals([rule("At last.")])
        return calls(*[draft(f"Try {len(messages)}.")] * 20)

    assert len(bench.run(greedy)) == 1
    assert (len(bench.asked), len(bench.drafted)) == (agent.TURNS, DRAFTS)


def test_a_long_conversation_is_ended_early(bench, monkeypatch):
    monkeypatch.setattr(agent, "TOKENS", 1000)
    bench.run(calls(*[{"tool": "errors"}] * 5), mode="agent")
    assert len(bench.asked) == 2
    assert bench.told(1).count("errors: page") < 5 and "last turn" in bench.told(1)


def test_a_second_run_is_replayed_from_the_cache(bench):
    script = calls(draft(EVERY_SYMPTOM)), proposals([rule(EVERY_SYMPTOM)])
    first, sent = bench.run(*script), len(bench.server.requests)
    assert first and bench.run(*script) == first
    assert len(bench.server.requests) == sent


@pytest.mark.parametrize(
    "junk", ["Sure! Here you go.", {"answer": 1}, calls(), Reply("No.", finish="refused")]
)
def test_a_model_that_cannot_follow_the_protocol_is_asked_once(bench, junk):
    [trial] = bench.run(junk, junk, one_shot(rule("Plain.")))
    assert trial.edits[0].item.text == "Plain."
    assert bench.run(junk, mode="agent", model="fake:other") == []


def test_one_slip_is_forgiven_and_a_fragment_is_never_used(bench):
    cut = Reply(json.dumps(proposals([rule("Half a")]))[:-2], finish="cut_off")
    [trial] = bench.run(cut, cut, proposals([rule("Whole.")]))  # The model layer asks twice.
    assert trial.edits[0].item.text == "Whole."


def test_failures_of_transport_and_budget_propagate(bench):
    with pytest.raises(Stopped):
        bench.run(Reply("Incorrect API key", status=401))
    with pytest.raises(BudgetSpent):
        bench.run(calls(draft(EVERY_SYMPTOM)), budget=Budget(max_calls=2))


@pytest.mark.parametrize("mode", ["agent", "single"])
def test_earlier_trials_are_shown_with_their_gains_and_without_their_explanations(bench, mode):
    def trial(text, **fields):
        edit = Add(section="rules", group="skips", item=new_item("rule", text=text))
        return Trial(proposer="analyst", strategy="add_rule", reason="r", edits=[edit], **fields)

    earlier = [
        trial("Lost.", verdict="rejected", why="SECRET", gain=-0.1, gain_interval=(-0.2, 0)),
        trial("Quoted.", verdict="refused", why="Corpus text: SECRET", dev=0.4321),
        trial("Held out.", verdict="refused", why="Contamination: SECRET"),
    ]
    bench.run("{}", mode=mode, earlier=earlier)
    told = bench.everything
    assert 'rejected, gain -0.100 (95%: -0.200 to +0.000): add to rules: "Lost."' in told
    assert "refused as it copied a passage" in told
    assert not re.search("SECRET|4321|Contamination", told)
    assert not any(post["text"] in told for post in posts("dev") + posts("test"))


@pytest.mark.parametrize("kind", ["spans", "classify"])
@pytest.mark.parametrize("model", ["openai:gpt-6-luna", "anthropic:claude-haiku-5-5"])
def test_the_providers_accept_every_schema(start, server, monkeypatch, model, kind):
    for provider, url in (("OPENAI", server.url), ("ANTHROPIC", server.root)):
        monkeypatch.setenv(f"{provider}_BASE_URL", url)
        monkeypatch.setenv(f"{provider}_API_KEY", "test")
    start(kind)
    bench, look = Bench(server), calls({"tool": "search", "phrase": "lunch", "page": 1})
    assert bench.run(*[look] * (agent.TURNS - 1), proposals([rule("A.")]), model=model)
    assert bench.estimate.calls == agent.TYPICAL_TURNS and bench.estimate.output_tokens > 0
    assert bench.run(one_shot(rule("B.")), model=model, mode="single")
    assert bench.estimate.calls == 1
    assert all(seen.reply.status == 200 and seen.schema for seen in server.requests)


def test_a_local_grammar_can_be_made_of_every_schema(bench):
    matcher = pytest.importorskip("llguidance").LLMatcher
    bench.run("{}")
    assert len({json.dumps(schema) for _, schema in bench.asked}) == 2
    for _, schema in bench.asked:
        assert not matcher.validate_grammar(matcher.grammar_from_json_schema(schema))


def test_a_report_with_no_errors_can_be_estimated(bench):
    bench.run("{}")
    right = [
        replace(bench.report.cases[0].prediction, value=r.gold)
        for r in bench.report.evaluation.rows
    ]
    clean = replace(bench.report, evaluation=replace(bench.report.evaluation, predictions=right))
    assert len(agent.typical(clean)) == agent.TYPICAL_TURNS


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("local:HuggingFaceTB/SmolLM2-1.7B-Instruct", True),
        ("mine:SmolLM2-360M-Instruct", True),
        ("ollama:llama3.2:3b", True),
        ("ollama:gemma3n:e4b", True),
        ("local:models/tuned", True),
        ("local:Qwen/Qwen3-30B-A3B", False),
        ("vllm:Qwen/Qwen2.5-14B-Instruct-1M", False),
        ("groq:mixtral-8x7b-32768", False),
        ("mine:phi-4-4bit", False),
        ("openai:gpt-6-luna", False),
    ],
)
def test_size_is_read_from_the_name(name, expected):
    assert is_small(name) == expected
