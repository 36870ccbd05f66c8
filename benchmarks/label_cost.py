"""Dollars a row for a 2,000-token prompt, from the requests that `label` sends.

    python -m benchmarks.label_cost

A simulated server applies the providers' caching rules to each request and counts four characters
a token. genai-prices prices the result, apart from `label`'s own accounts. The baseline is the
same single calls with nothing cached.
"""

import argparse

from genai_prices import Usage, calc_price

from benchmarks import label_setup as setup
from tests.fake_server import FakeServer

MODELS = ("openai:gpt-6-luna", "anthropic:claude-haiku-5-5")
WAYS = ("", "--batch", "--pack=10", "--batch --pack=10")
EXAMPLES = 39
MOST_SHARE = 0.2


def price(name: str, requests: list, *, cached: bool = True) -> float:
    provider, model = name.split(":")
    total = 0.0
    for seen in requests:
        usage = Usage(
            input_tokens=seen.usage["input"],
            cache_read_tokens=seen.usage["cached"] * cached,
            cache_write_tokens=seen.usage["writes"] * cached,
            output_tokens=seen.usage["output"],
        )
        full = float(calc_price(usage, model, provider_id=provider).total_price)
        total += full / 2 if seen.batch else full
    return total


def measure(name: str, rows: int) -> bool:
    costs = {}
    for way in WAYS:
        with setup.scratch() as folder, FakeServer() as server:
            setup.point_at(server.url)
            setup.freeze(frozen := folder / "t.json", EXAMPLES)
            source = setup.write_posts(folder / "in.csv", rows)
            arguments = (frozen, source, folder / "out.csv", name, *way.split())
            estimate = setup.label(*arguments, "--dry-run").result["estimate"]["cost"]
            reported = setup.label(*arguments).result["usage"]["cost"]
        billed = [seen for seen in server.requests if seen.usage]
        costs[way], uncached = price(name, billed), price(name, billed, cached=False)
        if not way:
            baseline = uncached
            print(
                f"{name}, a prompt of {billed[-1].usage['cached']:,} tokens. Uncached single "
                f"calls: ${baseline / rows * 1e6:.2f} a million rows"
            )
        print(
            f"  {way or 'defaults':18} ${costs[way] / rows * 1e6:6.2f}, "
            f"{costs[way] / baseline:5.1%} ({uncached / baseline:6.1%} with no cache); "
            f"label reports {reported / costs[way]:.3f} of that, "
            f"--dry-run {estimate / costs[way]:.2f}",
            flush=True,
        )
    plain, batch, pack, both = costs.values()
    return plain <= MOST_SHARE * baseline and both < min(batch, pack) and max(batch, pack) < plain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2000)
    rows = parser.parse_args().rows
    setup.verdict(all([measure(name, rows) for name in MODELS]))  # noqa: C419 (measure them all)


if __name__ == "__main__":
    main()
