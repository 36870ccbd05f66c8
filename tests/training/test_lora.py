"""Fine-tuning a prompt stage, through the command line, on a tiny model with random weights."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from promptopt.models.engines.tokens import ChatTokenizer
from promptopt.training import trainer
from promptopt.training.lora import fit
from tests.conftest import add_rule, git
from tests.corpora import SYMPTOMS, rows_of, write_rows

QUICK = "prompt.lora.learning_rate=0.01", "prompt.lora.epochs=2"


@pytest.fixture
def taught(monkeypatch):
    """The samples of each pass that the trainer makes."""
    seen, loss = [], fit.answer_loss
    monkeypatch.setattr(fit, "answer_loss", lambda m, s: seen.append(s) or loss(m, s))
    return seen


def kept():
    return sorted(path.name for path in Path("weights").iterdir() if path.is_dir())


def test_an_adapter_learns_stays_out_of_git_and_travels_with_freeze(cli, start, tmp_path):
    start("lora", *QUICK, "prompt.lora.epochs=4", "prompt.lora.batch_size=8")
    for split in ("train", "dev"):  # A cue that random weights can pick up.
        cued = (r | {"text": r["text"] + " !" * 4 * r["label"]} for r in rows_of("classify", split))
        write_rows(f"data/{split}.csv", cued)
    assert "promptopt train" in cli.refused("eval", "t")
    result = cli.json("train", "t")
    [best] = result["stages"]["main"]["checkpoints"]
    assert result["dev"]["score"] == pytest.approx(best["dev"], abs=1e-4)
    assert result["dev"]["score"] > 0.9  # Always saying yes gets 0.67.
    assert cli.json("eval", "t")["usage"]["calls"] == 0
    assert "weights" not in git("ls-files") + git("status", "--short")
    assert cli.json("train", "t")["version"] == result["version"]

    cli("freeze", "t", "-o", tmp_path / "far" / "t.json")
    shutil.rmtree("weights")
    assert "missing" in cli.refused("eval", "t")
    cli("label", tmp_path / "far" / "t.json", "data/dev.csv", "-o", "out.csv")
    assert cli.json("score", "data/dev.csv", "out.csv")["metrics"] == result["dev"]["metrics"]
    [config] = (tmp_path / "far").rglob("adapter_config.json")
    assert json.loads(config.read_text())["base_model_name_or_path"] == "tiny"


@pytest.mark.parametrize("kind", ["classify", "spans"])
def test_it_learns_the_messages_that_labelling_sends(cli, start, taught, tiny, kind):
    from transformers import AutoTokenizer

    start("lora", *QUICK, "prompt.lora.epochs=1", kind=kind)
    write_rows(next(Path("data").glob("dev.*")), rows_of(kind, "dev")[:2])
    cli("train", "t", status=None)
    row, chat = rows_of(kind, "train")[1], ChatTokenizer(AutoTokenizer.from_pretrained(tiny))
    system = cli.json("show", "t", "--messages")["messages"][0]["content"]
    prompt = chat.prompt([("system", system), ("user", f"language: de\n{row['text']}")])
    [answer] = [s.answer for batch in taught for s in batch if s.prompt == prompt]
    drug = row["text"].split()[4]
    gold = {"label": "yes"} if kind == "classify" else {"symptom": ["headache"], "drug": [drug]}
    assert chat.tokenizer.decode(answer) == json.dumps(gold) + "<turn>"


def test_an_edit_makes_it_stale_and_another_model_is_refused(cli, start, tiny):
    start("lora", *QUICK)
    cli("train", "t")
    assert "local: or vllm:" in cli.refused("eval", "t", "--model", "fake:m")
    shutil.copytree(tiny, "other")
    assert "trained on tiny" in cli.refused("eval", "t", "--model", "local:other")
    add_rule("Sarcasm does not count.")
    assert "stale" in cli.refused("eval", "t")
    cli("eval", "t@v2")
    assert cli.json("train", "t")["usage"]["calls"] == 2 * 60
    assert len(kept()) == 2


def test_an_interrupted_fit_goes_on_to_the_same_weights(cli, start, taught, monkeypatch):
    start("lora", *QUICK, "prompt.lora.keep=2")
    shutil.copytree(".", "../twin")
    cli("train", "t")
    whole, steps = kept(), len(taught)
    monkeypatch.chdir("../twin")
    taught.clear()
    run = fit.run_trainer

    def interrupted(trainer, job, *others):
        job.on_status = lambda line: "step 11/" in line and job.stopping.set()
        run(trainer, job, *others)

    with monkeypatch.context() as patch:
        patch.setattr(fit, "run_trainer", interrupted)
        assert "same command" in cli.refused("train", "t", status=1)
    cli("train", "t")
    assert (kept(), len(taught)) == (whole, steps)


def test_the_best_checkpoints_of_all_seeds_and_mixes_are_kept(cli, start):
    mixes = "prompt.lora.mixes=[all, original, [DE, fr]]"
    start("lora", *QUICK, "prompt.lora.seeds=[0, 1]", mixes, "prompt.lora.keep=3")
    outcome = cli("train", "t", "--json")
    main = outcome.json["stages"]["main"]
    sizes = {f"seed {s}, mix {m}": [n] for s in (0, 1) for m, n in (("all", 120), ("DE+fr", 80))}
    assert main["rows"] == sizes
    scores = [float(line.split()[-1]) for line in outcome.err.splitlines() if ": dev " in line]
    best = pytest.approx(sorted(scores, reverse=True)[:3], abs=1e-3)
    assert (len(scores), [point["dev"] for point in main["checkpoints"]]) == (8, best)
    assert "no rows" in cli.refused("train", "t", "--set", "main.lora.mixes=[[ja]]")


def test_held_out_rows_are_never_learnt_and_final_adds_dev(cli, start):
    start("lora", *QUICK, "prompt.lora.hold_out=0.25")
    [[learnt]] = cli.json("train", "t")["stages"]["main"]["rows"].values()
    assert 0 < cli.json("eval", "t", "--split", "train")["rows"] == 120 - learnt
    final = cli.json("train", "t", "--final")
    assert (final["dev"], [*final["stages"]["main"]["rows"].values()]) == (None, [[learnt + 60]])


def test_rows_that_do_not_fit_are_left_out_and_counted(cli, start):
    start("lora", *QUICK)
    with Path("data/train.csv").open("a", newline="") as file:
        csv.writer(file).writerow(["long", "qz " * 900, "en", "someone", 1])
    assert "leaves out 1 rows" in cli("train", "t").err


def test_settings_that_cannot_work_are_refused_before_training(cli, start, taught):
    start("lora")
    assert "local: or vllm:" in cli.refused("train", "t", "--model", "fake:m")
    assert "rank" in cli.refused("train", "t", "--set", "main.lora.rank=0")
    assert "fine-tuned" in cli.refused("optimize", "t")
    assert not taught


def test_no_translation_is_bought_for_a_task_that_cannot_learn_from_it(cli, server):
    cli.init("classify")
    assert "has neither" in cli.refused("train", "t", "--translator", "fake:big")
    assert not server.requests


def test_saving_asks_the_hub_nothing(cli, start, monkeypatch):
    asked, adapt = [], fit._with_adapter

    def as_if_downloaded(model, lora):
        model.name_or_path = "someone/tiny"
        return adapt(model, lora)

    monkeypatch.setattr(fit, "_with_adapter", as_if_downloaded)
    look_up = "peft.utils.save_and_load.check_file_exists_on_hf_hub"
    monkeypatch.setattr(look_up, lambda name, file: asked.append(name))
    monkeypatch.setattr(trainer, "SAVE_SECONDS", 0)
    start("lora", "prompt.lora.epochs=1", "prompt.lora.batch_size=64")
    cli("train", "t")
    [config] = Path("weights").rglob("adapter_config.json")
    assert (asked, "someone/tiny" in config.read_text()) == ([], True)


def test_gemma_with_a_vision_tower_is_adapted_in_its_text_layers_alone(cli, start, tiny):
    import transformers
    from safetensors.torch import load_file

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    config = transformers.Gemma3Config(
        text_config=sizes | {"vocab_size": 701, "head_dim": 4},
        vision_config=sizes | {"num_attention_heads": 2, "image_size": 28, "patch_size": 14},
        mm_tokens_per_image=4,
        image_token_index=700,
    )
    transformers.Gemma3ForConditionalGeneration(config).save_pretrained(shutil.copytree(tiny, "g"))
    start("lora", "prompt.lora.epochs=1")
    assert cli.json("train", "t", "--model", "local:g")["dev"]["failed"] == 0
    [path] = Path("weights").rglob("*.safetensors")
    tensors = load_file(path)
    assert len(tensors) == 2 * 7
    assert all("language_model.layers" in name and own.any() for name, own in tensors.items())


def test_a_linkers_generator_learns_names_and_can_be_taught_by_a_labelled_file(cli, tiny, taught):
    from transformers import AutoTokenizer

    Path("terms.json").write_text(json.dumps({f"C{n}": name for n, name in enumerate(SYMPTOMS)}))

    def mentions(path, word, count):
        rows = ({"mention": f"{word} {SYMPTOMS[n]}", "code": f"C{n}"} for n in range(count))
        return write_rows(path, rows)

    files = "--train", mentions("a.csv", "bad", 20), "--dev", mentions("b.csv", "some", 2)
    generator = "{type: prompt, name: generator, lora: {epochs: 1}}"
    settings = "retrieve.retrievers=[generator, ngrams]", f"retrieve.generator={generator}"
    options = [part for setting in settings for part in ("--set", setting)]
    cli(
        "init",
        "t",
        *files,
        "--no-test",
        "--terms",
        "terms.json",
        "--model",
        f"local:{tiny}",
        *options,
    )
    assert cli.json("train", "t", status=None)["stages"]["generator"]["rows"] == {
        "seed 0, mix all": [20]
    }
    answers = {AutoTokenizer.from_pretrained(tiny).decode(s.answer) for s in taught[0][:3]}
    assert answers <= {json.dumps({"term": name}) + "<turn>" for name in SYMPTOMS}
    cli("freeze", "t", "-o", "t.json")
    cli("label", "t.json", mentions("c.csv", "awful", 3), "-o", "taught.jsonl")
    again = cli.json("train", "t", "--distil", "taught.jsonl", status=None)
    assert again["stages"]["generator"]["rows"] == {"seed 0, mix all": [23]}


def test_a_change_of_settings_makes_it_stale(cli, start):
    start("lora", "prompt.lora.epochs=1")
    cli("train", "t")
    task = Path("tasks/t.yaml")
    task.write_text(task.read_text().replace("rank: 8", "rank: 8, max_tokens: 500"))
    cli("eval", "t")
    task.write_text(task.read_text().replace("rank: 8", "rank: 4"))
    assert "other settings" in cli.refused("eval", "t")


def test_a_rerankers_prompt_learns_to_pick_among_its_candidates(cli, tiny, taught):
    from transformers import AutoTokenizer

    Path("terms.json").write_text(json.dumps({f"C{n}": name for n, name in enumerate(SYMPTOMS)}))
    files = []
    for split, word, count in (("train", "bad", 20), ("dev", "some", 2)):
        rows = ({"mention": f"{word} {SYMPTOMS[n]}", "code": f"C{n}"} for n in range(count))
        files += f"--{split}", write_rows(f"{split}.csv", rows)
    settings = "retrieve.retrievers=[ngrams]", "rerank.below=null", "main.lora.epochs=1"
    options = "--no-test", "--terms=terms.json", "--recipe=link-llm", f"--model=local:{tiny}"
    cli("init", "t", *files, *options, *(f"--set={setting}" for setting in settings))
    assert cli.json("train", "t")["stages"]["main"]["rows"] == {"seed 0, mix all": [20]}
    decode = AutoTokenizer.from_pretrained(tiny).decode
    for prompt, answer in taught[0]:
        [term] = json.loads(decode(answer[:-1]))["terms"]
        assert f"Mention: bad {term}\nCandidates:\n" in decode(prompt)


@pytest.mark.slow
def test_an_adapter_trained_in_4_bits_is_scored_in_4_bits(cli, start, caplog):
    pytest.importorskip("bitsandbytes")
    start("lora", "prompt.lora.epochs=1", "prompt.lora.load_in_4bit=true")
    cli("train", "t")
    loads = [line for line in caplog.messages if line.startswith("Loading")]
    assert loads and all("4-bit" in line for line in loads)
