"""Speed on a CUDA GPU, beside transformers in bfloat16 with sorted batches and a shared prefix.

    python -m benchmarks.gpu_speed [labelling] [encoder] [lora]

The models have the shapes of Qwen3 1.7B, Qwen3 8B and XLM-R base, and random weights, so this
measures speed alone. Texts are the sample tasks', repeated under new numbers. Each figure is the
better of two passes, tokenising included, and transformers gets its best batch size and kernel.
Without a GPU, try `lora --shapes small --rows 16`.
"""

import argparse
import asyncio
import gc
import time
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import batched, cycle, islice, product
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import peft
import torch
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from benchmarks.local_speed import requests_from
from promptopt.models.engines.local.load import build_engine
from promptopt.models.engines.tokens import ChatTokenizer, common_length
from promptopt.models.engines.worker import Worker
from promptopt.models.hf.gpu_memory import Resident
from promptopt.models.hf.loading import fast_dtype, pick_device
from promptopt.models.hf.weights import LocalSettings
from promptopt.models.request import Message
from promptopt.stages.encoder.engine import Classifier
from promptopt.stages.encoder.pool import POOLED
from promptopt.training.lora.loss import TokenizedExample, answer_loss, enable_packing, passes

SHAPES = {  # Width, feed-forward width, layers and query heads.
    "1.7B": (2048, 6144, 28, 16),
    "8B": (4096, 12288, 36, 32),
    "small": (512, 1536, 2, 8),
}
CORPORA = {"classes": "tasks/ade/train.csv", "spans": "tasks/impacts/train.jsonl"}
ANSWER_TOKENS = 32
DEVICE = pick_device("auto")
DTYPE = fast_dtype(DEVICE)
NO_CUDNN = partial(
    sdpa_kernel, [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
)
KERNELS = (nullcontext, NO_CUDNN) if DEVICE.type == "cuda" else (nullcontext,)


def chat_model(shape: str):
    width, inner, layers, heads = SHAPES[shape]
    config = transformers.Qwen3Config(
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=8,
    )
    torch.manual_seed(0)
    with DEVICE:
        return transformers.AutoModelForCausalLM.from_config(config, dtype=DTYPE).eval()


def requests(corpus: str, count: int):
    found = islice(cycle(requests_from(CORPORA[corpus], count)), count)
    return [
        replace(r, turns=(Message("user", f"{n}. {r.turns[0].content}"),), max_tokens=ANSWER_TOKENS)
        for n, r in enumerate(found)
    ]


def seconds(work, kernel=nullcontext) -> float:
    times = []
    for _ in range(2):
        began = time.perf_counter()
        with kernel():
            work()
        torch.get_device_module(DEVICE).synchronize()
        times.append(time.perf_counter() - began)
    return min(times)


@torch.inference_mode()
def with_transformers(model, tokenizer, asked, size: int, steps: int) -> None:
    """Only each row's own turn is tokenised. Decoding is greedy, with no grammar."""
    chat = [message._asdict() for message in (*asked[0].prefix, Message("user", "\0"))]
    text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    head, tail = text.split("\0")
    prefix = tokenizer(head, return_tensors="pt").input_ids.to(DEVICE)
    shared = model(prefix, logits_to_keep=1)["cache"]
    stem = tail + '{"label": "' * bool(asked[0].choices)
    rows = sorted(tokenizer([r.turns[0].content + stem for r in asked]).input_ids, key=len)
    for batch in batched(rows, size, strict=False):
        ids = pad_sequence([*map(torch.tensor, batch)], True, -1, "left").to(DEVICE)
        mask = torch.cat([ids.new_ones(len(ids), prefix.shape[1]), ids >= 0], 1)
        positions, cache = mask.cumsum(1)[:, prefix.shape[1] :] - 1, transformers.DynamicCache()
        for number, layer in enumerate(shared.layers):
            both = (t.expand(len(ids), -1, -1, -1) for t in (layer.keys, layer.values))
            cache.update(*both, number)
        for _ in range(steps):
            inputs = {"attention_mask": mask, "position_ids": positions, "cache": cache}
            ids = model(ids.clamp(min=0), **inputs, logits_to_keep=1).logits.argmax(-1)
            mask, positions = torch.cat([mask, torch.ones_like(ids)], 1), positions[:, -1:] + 1
        ids.tolist()


def with_local(model, tokenizer, asked):
    """A new engine each time, so that it reads the prefix and tokenises every row."""

    async def ask():
        build = partial(build_engine, model, ChatTokenizer(tokenizer), LocalSettings())
        worker = Worker(Resident(build, lambda _: None, lambda: 0))
        found = await asyncio.gather(*map(worker.ask, asked))
        await worker.close()
        return found

    try:
        return asyncio.run(ask())
    finally:
        model.set_attn_implementation("sdpa")


def labelling(options) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.chat_tokenizer)
    for shape in options.shapes:
        model, ids = chat_model(shape), torch.randint(1000, (32, 256), device=DEVICE)
        with torch.inference_mode():
            dense = ids.numel() / seconds(partial(model, ids, logits_to_keep=1, use_cache=False))
        for corpus in CORPORA:
            asked = requests(corpus, options.rows)
            found = [answer.tokens for answer in with_local(model, tokenizer, asked)]
            ours = len(asked) / seconds(partial(with_local, model, tokenizer, asked))
            own, written = mean(t.input - t.cached for t in found), mean(t.output for t in found)
            few = asked[: options.rows // (8 if corpus == "spans" else 2)]
            peer = partial(with_transformers, model, tokenizer, few, steps=round(written))
            best = max(
                len(few) / seconds(partial(peer, size), kernel)
                for size, kernel in product(options.batch_sizes, KERNELS)
            )
            print(
                f"{shape} {corpus}: local: {ours:,.0f} rows/s, transformers {best:,.0f} "
                f"({ours / best:.1f} times). Tokens: {found[-1].cached} shared, {own:.0f} own, "
                f"{written:.0f} written.",
                flush=True,
            )
            if corpus == "classes":
                own += len(tokenizer.encode('{"label": "'))
                print(f"  {ours * own / dense:.0%} of a dense pass's {dense:,.0f} tokens/s.")
            gc.collect()
            torch.cuda.empty_cache()


@torch.inference_mode()
def encoder(options) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.encoder_tokenizer)
    config = transformers.XLMRobertaConfig(vocab_size=len(tokenizer), max_position_embeddings=514)
    model = transformers.AutoModelForSequenceClassification.from_config(config)
    model.to(DEVICE, DTYPE).eval()
    texts = [request.turns[0].content for request in requests("classes", 8 * options.rows)]
    with TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        classifier = Classifier.load(Path(folder), 256)

    def ours():
        for some in batched(texts, POOLED, strict=False):
            classifier.probabilities(some)

    def peer(size):
        for some in batched(sorted(texts, key=len), size, strict=False):
            inputs = tokenizer(some, padding=True, truncation=True, return_tensors="pt")
            model(**inputs.to(DEVICE)).logits.softmax(-1).tolist()

    own = len(texts) / seconds(ours)
    ways = product((256, 1024), KERNELS)
    best = max(len(texts) / seconds(partial(peer, size), kernel) for size, kernel in ways)
    print(f"encoder: {own:,.0f} rows/s, transformers {best:,.0f} ({own / best:.1f} times).")


def lora(options) -> None:
    """Forward and backward passes over batches of 16, with activation checkpointing."""
    chat = ChatTokenizer(transformers.AutoTokenizer.from_pretrained(options.chat_tokenizer))
    base = chat_model(options.shapes[0]).train()
    base.gradient_checkpointing_enable()
    model = peft.get_peft_model(base, peft.LoraConfig(r=8, target_modules="all-linear"))
    answer = chat.text('{"label": "yes"}')

    def packed(batch):
        for part in passes(batch, 4096):
            answer_loss(model, part).backward()

    def padded(batch):
        """Padded on the right, which needs no mask, and with logits at the answers alone."""
        ids = pad_sequence([torch.tensor(example.read) for example in batch], True).to(DEVICE)
        states = base.model(ids, use_cache=False).last_hidden_state
        kept = [row[len(e.prompt) - 1 : len(e.read)] for row, e in zip(states, batch, strict=True)]
        wanted = torch.tensor(answer * len(batch), device=DEVICE)
        cross_entropy(base.lm_head(torch.cat(kept)).float(), wanted, reduction="sum").backward()

    def rate(step, examples, kernel=nullcontext):
        with torch.autocast(DEVICE.type, torch.bfloat16, torch.bfloat16 == DTYPE):
            batches = list(batched(examples, 16, strict=False))
            return len(examples) / seconds(lambda: [*map(step, batches)], kernel)

    for shots in (0, 4, 16):
        asked = requests("classes", max(16, options.rows // 64))
        prompts = (chat.prompt(r.prefix[: 1 + 2 * shots] + r.turns) for r in asked)
        examples = [TokenizedExample(prompt, answer) for prompt in prompts]
        base.set_attn_implementation("sdpa")
        best = max(rate(padded, examples, kernel) for kernel in KERNELS)
        enable_packing(base)
        ours, shared = rate(packed, examples), common_length(examples[0].read, examples[1].read)
        print(
            f"LoRA, {shared} shared tokens: packed {ours:,.0f} rows/s, padded {best:,.0f} "
            f"({ours / best:.1f} times).",
            flush=True,
        )


def main() -> None:
    parts = {part.__name__: part for part in (labelling, encoder, lora)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["1.7B", "8B"])
    parser.add_argument("--rows", type=int, default=4096)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[64, 256])
    parser.add_argument("--chat-tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--encoder-tokenizer", default="FacebookAI/xlm-roberta-base")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    name = torch.cuda.get_device_name() if DEVICE.type == "cuda" else DEVICE
    print(f"{name}, torch {torch.__version__}, transformers {transformers.__version__}")
    for part in options.parts or parts:
        parts[part](options)


if __name__ == "__main__":
    main()
