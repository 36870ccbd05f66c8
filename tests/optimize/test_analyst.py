"""The analysts, on a desk made from the invented corpus, against the fake server."""

import asyncio
import json
import re
from dataclasses import replace

import pytest

from promptopt.api.task import Task
from promptopt.errors import BudgetSpent, Stopped
from promptopt.kinds.cue_phrases import CuePhrases
from promptopt.models import Budget, record_consent
from promptopt.optimize.error_report import case_of, error_report, study_sample
from promptopt.optimize.proposers import analyst
from promptopt.optimize.proposers.analyst import agent
from promptopt.optimize.proposers.base import ProposerContext
from promptopt.optimize.record import Trial, new_item
from promptopt.program.edits import Add, Remove, Replace, apply
from promptopt.stages.base import PredictContext
from tests.corpora import DECOY, FALSE_FRIEND, SYMPTOMS, labeller, posts
from tests.fake_server import Reply

EVERY_SYMPTOM = "Symptoms: " + ", ".join(sorted(SYMPTOMS))


class Bench:
    """Plays an analyst's answers in turn. Each is a value, or a function of the conversation."""

    def __init__(self, server):
        self.server, self.asked, self.drafted = server, [], []

    def run(self, *answers, mode="auto", model="fake:big", earlier=(), budget=None):
        def reply(messages, schema):
            if schema["properties"].keys().isdisjoint({"findings", "edits", "theme", "reworded"}):
                return labeller(messages, schema)
            self.asked.append((messages, schema))
            answer = answers[min(len(self.asked), len(answers)) - 1]
            answer = answer(messages, schema) if callable(answer) else answer
            return answer if isinstance(answer, str | Reply) else json.dumps(answer)

        self.server.reply, self.asked = reply, []
        record_consent(model)
        return asyncio.run(self._run(model, mode, earlier, budget))

    async def _run(self, model, mode, earlier, budget):
        session = Task("t")._session()
        stage = session.pipeline(session.working).prompt()
        async with session.models() as models:
            pipeline, pool = session.pipeline(session.working), stage.train_pool.rows
            rows = await study_sample(
                pipeline, stage, pool, PredictContext(models, "fake:m"), 60, 0
            )
            self.report = await error_report(stage, rows, PredictContext(models, "fake:m"), 0)
        async with session.models(budget) as models:

            async def draft(edits, rows):
                self.drafted += rows
                edited = session.working.with_program(apply(stage.prompt.program, *edits))
                context = PredictContext(models, "fake:m", on_train=True)
                said = await session.pipeline(edited).prompt().predict(rows, context)
                return [case_of(stage.kind, *pair) for pair in zip(rows, said, strict=True)]

            desk = ProposerContext(
                self.report, CuePhrases(stage.kind, stage.train_pool.rows), [], earlier, draft
            )
            self.estimate = analyst.estimate(models.get(model), self.report, mode)
            return await analyst.propose(models.get(model), desk, mode)

    def told(self, turn):
        return self.asked[turn][0][-1]["content"]

    @property
    def everything(self):
        return "\n".join(message["content"] for messages, _ in self.asked for message in messages)


@pytest.fixture
def bench(cli, server):
    cli.init("spans")
    return Bench(server)


def rule(text):
    return {"action": "add_rule", "group": "decisions", "text": text}


def calls(*made):
    return {"findings": "", "calls": made, "proposals": []}


def proposals(*bundles, targets=()):
    made = [{"reason": "why", "targets": targets, "edits": edits} for edits in bundles]
    return {"findings": "", "calls": [], "proposals": made}


def one_shot(edit):
    return {"edits": [{**edit, "reason": "why", "targets": []}]}


def wrong_rows(messages, category="false_negative"):
    """The ids on the opening page, as an analyst would read them."""
    found = re.findall(r"^(\w{16}) .*\n.*\n  (\w+):", messages[3]["content"], re.MULTILINE)
    return [row for row, first in found if first == category]


def drafting(text, category="false_negative"):
    return lambda messages, _: calls(
        {"tool": "draft", "edits": [rule(text)], "rows": wrong_rows(messages, category)}
    )


def test_it_searches_drafts_and_proposes(bench):
    [trial] = bench.run(
        calls(
            {"tool": "search", "phrase": FALSE_FRIEND.upper(), "page": 1},
            {"tool": "errors", "category": "false_positive", "label": "", "page": 1},
        ),
        drafting(EVERY_SYMPTOM),
        lambda m, _: proposals([rule(EVERY_SYMPTOM)], targets=[wrong_rows(m)[0], "made-up"]),
    )
    count = sum(FALSE_FRIEND in post["text"] for post in posts("train"))
    assert f'{count} texts, {{"unmarked": {count}}}' in bench.told(1)
    assert "false_positive" in bench.told(1) and "false_negative" not in bench.told(1)
    outcomes = json.loads(bench.told(2).splitlines()[0].removeprefix("draft: "))
    assert set(outcomes) == {"fixed", "still right"}
    assert trial.edits[0].item.text == EVERY_SYMPTOM
    assert trial.targets == outcomes["fixed"][:1]


def test_optimize_commits_what_the_agent_found(cli, server):
    def reply(messages, schema):
        if "findings" not in schema["properties"]:
            return labeller(messages, schema)
        if len(messages) == 4:
            return json.dumps(drafting(EVERY_SYMPTOM)(messages, schema))
        assert '"fixed"' in messages[-1]["content"]
        return json.dumps(proposals([rule(EVERY_SYMPTOM)], targets=wrong_rows(messages)))

    cli.init("spans")
    server.reply = reply
    result = cli.json("optimize", "t", "--only", "analyst", "--rounds", 1)
    assert result["test"]["after"] > result["test"]["before"]
    assert [part["calls"] for part in result["breakdown"] if part["stage"] == "analyst"] == [2]
    assert cli.json("log", "t")["versions"][1]["proposer"] == "analyst"


def test_a_draft_shows_what_it_breaks(bench):
    bench.run(drafting(f"Mark {DECOY}."), proposals())
    assert '"broken"' in bench.everything
    assert f'false_positive: labeller symptom "{DECOY}"' in bench.everything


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
    assert [trial.strategy for trial in trials] == ["add_example", "merge"]
    assert [[type(edit) for edit in t.edits] for t in trials] == [[Add, Add], [Replace, Remove]]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (rule(posts("train")[3]["text"]), "the limit is four words"),
        ({"action": "remove", "id": "nothing"}, "no item has the id"),
        ({"action": "add_train_row", "category": "types", "row": "0" * 16}, "no training text"),
        ({"action": "describe_label", "label": "mood", "text": "Moods."}, "not one of the labels"),
        ({"action": "add_rule", "text": "No group."}, "lacks or misnames 'group'"),
        (
            {"action": "add_example", "category": "a", "text": "Hi", "answer": {"drug": ["x"]}},
            "each quote",
        ),
    ],
)
def test_an_unsound_proposal_comes_back_to_be_mended(bench, edit, cause):
    trials = bench.run(proposals([edit], [rule("Sound.")]), proposals([rule("Mended.")]))
    assert "Proposal 1 would be refused" in bench.told(1) and cause in bench.told(1)
    assert [trial.edits[0].item.text for trial in trials] == ["Sound.", "Mended."]


def test_a_change_that_has_lost_comes_back_instead_of_using_up_a_proposal(bench):
    lost = [
        t.model_copy(update={"verdict": "rejected"}) for t in bench.run(proposals([rule("A.")]))
    ]
    [trial] = bench.run(proposals([rule("A.")]), proposals([rule("B.")]), earlier=lost)
    assert "has been tried" in bench.told(1)
    assert trial.edits[0].item.text == "B."


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ({"tool": "shell"}, "the tools are"),
        ("search", "must be an object"),
        ({"tool": "search", "phrase": "?!"}, "at least one word"),
        ({"tool": "search", "phrase": ["a"]}, "wrong type"),
        ({"tool": "errors", "page": 99}, "no page 99"),
        ({"tool": "read", "rows": ["dev-1"]}, "no training text"),
        ({"tool": "draft", "edits": [rule(" ")], "rows": []}, "blank"),
    ],
)
def test_a_bad_call_is_answered_with_its_cause(bench, call, cause):
    assert bench.run(calls(call), proposals([rule("Fine.")]))
    assert cause in bench.told(1)


def test_turns_and_draft_rows_are_bounded(bench):
    def greedy(messages, schema):
        if "calls" not in schema["properties"]:
            return proposals([rule("At last.")])
        return calls(*drafting(f"Try {len(messages)}.")(messages, schema)["calls"] * 20)

    assert len(bench.run(greedy)) == 1
    assert len(bench.asked) == agent.TURNS
    assert len(bench.drafted) == analyst.DRAFT_ROWS


def test_a_long_conversation_is_ended_early(bench, monkeypatch):
    monkeypatch.setattr(agent, "TOKENS", 2500)
    bench.run(calls(*[{"tool": "errors"}] * 5), mode="agent")
    assert len(bench.asked) == 2
    assert bench.told(1).count("errors: page") < 5 and "last turn" in bench.told(1)


def test_a_second_run_is_replayed_from_the_cache(bench):
    script = drafting(EVERY_SYMPTOM), proposals([rule(EVERY_SYMPTOM)])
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
    cut = Reply(json.dumps(proposals([rule("Half a")])), finish="cut_off")
    [trial] = bench.run(cut, cut, proposals([rule("Whole.")]))  # The model layer asks twice.
    assert trial.edits[0].item.text == "Whole."


def test_failures_of_transport_and_budget_propagate(bench):
    with pytest.raises(Stopped):
        bench.run(Reply("Incorrect API key", status=401))
    with pytest.raises(BudgetSpent):
        bench.run(drafting(EVERY_SYMPTOM), budget=Budget(max_calls=2))


@pytest.mark.parametrize("mode", ["agent", "single"])
def test_earlier_trials_are_shown_without_their_dev_side(bench, mode):
    def trial(text, **fields):
        edit = Add(section="rules", group="skips", item=new_item("rule", text=text))
        return Trial(proposer="analyst", strategy="add_rule", reason="r", edits=[edit], **fields)

    kept = Replace(item=new_item("x", text="Kept.").model_copy(update={"id": "tight"}))
    earlier = [
        trial("Lost.", verdict="rejected", why="SECRET", dev=0.4321, broken=["b" * 16]),
        trial("Quoted.", verdict="refused", why="Corpus text: SECRET"),
        trial("Held out.", verdict="refused", why="Contamination: SECRET"),
        trial("x", verdict="accepted", fixed=["f" * 16]).model_copy(update={"edits": [kept]}),
    ]
    bench.run("{}", mode=mode, earlier=earlier)
    told = bench.everything
    assert f'rejected, fixed 0, broke 1 ({"b" * 16}): add to rules: "Lost."' in told
    assert "refused as it copied more than four words" in told
    assert re.search(r"\[tight\].*\n.*the change that wrote it fixed 1", told)
    assert not re.search("SECRET|4321|Contamination", told)
    assert not any(post["text"] in told for post in posts("dev") + posts("test"))


@pytest.mark.parametrize("kind", ["spans", "classify"])
@pytest.mark.parametrize("model", ["openai:gpt-6-luna", "anthropic:claude-haiku-5-5"])
def test_the_providers_accept_every_schema(cli, server, monkeypatch, model, kind):
    for provider, url in (("OPENAI", server.url), ("ANTHROPIC", server.root)):
        monkeypatch.setenv(f"{provider}_BASE_URL", url)
        monkeypatch.setenv(f"{provider}_API_KEY", "test")
    cli.init(kind)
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


def test_a_small_model_is_asked_plain_questions(bench):
    def answer(messages, schema):
        if "theme" in schema["properties"]:
            return {"theme": "bodily complaints"}
        kept = messages[-1]["content"].partition("Keep: ")[2].replace('"', "")
        return {"reworded": f"Today it was {kept or 'quiet'}."}

    trials = bench.run(answer, model="fake:tiny-360M")
    assert "prompt" not in bench.everything and len(bench.asked) == bench.estimate.calls
    assert re.fullmatch(
        r'Mark bodily complaints, such as ".+" or ".+", as symptom\.', trials[1].edits[0].item.text
    )
    assert trials[0].edits[0].item.text.startswith("Today it was") and trials[0].targets

    def copying(messages, schema):
        return {next(iter(schema["properties"])): messages[-1]["content"]}

    assert bench.run(copying, model="fake:other-1b") == []


def test_a_report_with_no_errors_can_be_estimated(bench):
    bench.run("{}")
    right = [
        replace(bench.report.cases[0].prediction, value=r.gold)
        for r in bench.report.evaluation.rows
    ]
    clean = replace(bench.report, evaluation=replace(bench.report.evaluation, predictions=right))
    assert len(agent.typical(clean)) == agent.TYPICAL_TURNS


@pytest.mark.parametrize(
    ("name", "small"),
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
def test_size_is_read_from_the_name(name, small):
    assert analyst.is_small(name) == small
