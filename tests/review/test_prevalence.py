"""`prevalence`, and the estimators behind it."""

import numpy as np
import pytest
from openpyxl import load_workbook

import promptopt
from promptopt.scoring.prevalence import Checked, from_error_rates, from_sample, rows_to_halve
from tests.conftest import add_rule
from tests.corpora import FALSE_FRIEND, SYMPTOMS, posts, write_rows
from tests.labelling import chains
from tests.linking import conftest as linking
from tests.review.conftest import fill, of_label, pool, read_sheet, truth


def column(*values):
    return np.array(values, float)[:, None]


def sample(cli, rows=200, name="sample.csv", *options):
    cli("review", "t", "labelled.csv", "--random", "--rows", rows, "-o", name, *options)
    return fill(name)


def test_the_estimate_agrees_with_ppi_python():
    """The figures are from ppi-python 0.2.3: `ppi_mean_pointestimate` and `ppi_mean_ci`."""
    found = from_sample(column(5600, 14400, 0), Checked(column(280, 720, 0), column(180, 24, 0)))
    assert [float(x[0]) for x in found] == pytest.approx([0.204, 0.18528, 0.22272], abs=0.002)


@pytest.mark.parametrize("share", [0.03, 0.2, 0.6])
def test_both_intervals_cover_the_truth(share):
    dice, draws = np.random.default_rng(0), 2000

    def drawn(rows, share):
        cells = [share * 0.85, share * 0.15, (1 - share) * 0.04, (1 - share) * 0.96]
        hit, missed, false, rest = dice.multinomial(rows, cells, draws).T.astype(float)
        return Checked(
            np.stack([hit + false, missed + rest, 0 * hit]), np.stack([hit, missed, 0 * hit])
        )

    counts = drawn(50_000, share).rows
    for _, low, high in (
        from_sample(counts, drawn(400, share)),
        from_error_rates(counts, drawn(400, 0.2)),
    ):
        assert 0.93 <= np.mean((low <= share) & (share <= high)) <= 0.98


def test_the_rows_that_it_asks_for_do_halve_the_interval():
    counts, small = column(28_000, 72_000, 0), Checked(column(56, 144, 0), column(36, 5, 0))
    before = from_sample(counts, small)
    times = rows_to_halve(counts, small, before) / 200
    after = from_sample(counts, Checked(small.rows * times, small.true * times))
    assert 3 < times < 5
    assert after.high - after.low == pytest.approx((before.high - before.low) / 2, rel=0.01)
    assert np.isnan(rows_to_halve(counts / 400, small, from_sample(counts / 400, small)))


def test_a_checked_sample_corrects_the_count(cli):
    cli.init("classify")
    write_rows("labelled.csv", rows := pool(3000))
    checked = sample(cli, 300)
    assert not any("predict" in name or "suggested" in name for name in checked[0])
    result = cli.json("prevalence", "t", "labelled.csv", "--checked", "sample.csv")
    found, true = of_label(result), np.mean([*map(truth, rows)])
    low, high = found["interval"]
    assert found["raw"] == np.mean([row["predicted_label"] for row in rows]) > high
    assert low < true < high and found["share"] + of_label(result, "0")["share"] == pytest.approx(1)
    assert (result["checked"], result["assumptions"], result["usage"]["calls"]) == (300, [], 0)
    shown = cli("prevalence", "t", "labelled.csv", "--checked", "sample.csv").out
    assert f"{low:.1%} to {high:.1%}" in shown and f"{found['more_rows']:,}" in shown

    again = sample(cli, 300, "again.csv", "--seed", 1)
    both = promptopt.Task("t").prevalence(rows, checked=["sample.csv", "again.csv"])
    assert both["checked"] == len({row["id"] for row in checked + again}) < 600
    assert np.diff(of_label(both)["interval"]) < high - low


@pytest.mark.slow
def test_with_no_sheet_it_uses_the_test_rates_of_the_version_that_labelled(cli, server):
    cli.init("classify")
    add_rule(f"Know {'; '.join(SYMPTOMS[:15])}, and not {FALSE_FRIEND}.")
    cli("submit", "t", "-m", "Terms", "--force")
    texts = [{"text": row["text"]} for row in posts("test")]
    cli("freeze", "t", "-o", "t.json")
    cli("label", "t.json", write_rows("in.csv", texts), "-o", "labelled.csv")
    cli("restore", "t@v1")
    result = cli.json("prevalence", "t", "labelled.csv")
    found = of_label(result)
    assert found["raw"] != 0.5 == pytest.approx(found["share"])  # The pool is test itself.
    assert (result["basis"], result["version"]) == ("test", 2)
    assert "same rates in labelled.csv as in the 40 test rows" in result["assumptions"][0]
    assert "labelled by v2, not v1" in cli.refused("prevalence", "t@v1", "labelled.csv")
    asked = server.counts["requests"]
    assert "Assumed: " in cli("prevalence", "t", "labelled.csv").out
    assert server.counts["requests"] == asked


def test_failed_rows_are_not_negatives(cli):
    cli.init("classify")
    rows = pool(1000, share=0.4, misses=0, false_alarms=0)
    for row in [row for row in rows if truth(row)][::2]:
        row |= {"predicted_label": "", "prediction_status": "failed"}
    write_rows("labelled.csv", rows)
    sample(cli)
    result = cli.json("prevalence", "t", "labelled.csv", "--checked", "sample.csv")
    found = of_label(result)
    assert found["raw"] == found["count"] / (1000 - result["failed"])
    assert found["share"] == pytest.approx(np.mean([*map(truth, rows)]))
    assert "failed rows" in cli.json("prevalence", "t", "labelled.csv")["assumptions"][-1]


def test_a_count_that_the_error_rates_cannot_explain_gives_no_share():
    share, low, high = from_error_rates(
        column(10, 9990, 0), Checked(column(200, 200, 0), column(140, 10, 0))
    )
    assert np.isnan(share) and (low, high) == (0, 1)


@pytest.mark.parametrize(
    ("by", "dates", "groups"),
    [
        ("at", ["2026-02-01T10:00:00Z", "2026-01-31"], ["2026-01", "2026-02"]),
        ("at", ["Sun Feb 01 20:19:24 +0000 2026", "2026/1/9"], ["2026-01", "2026-02"]),
        ("at:month", ["1769940000", "1767261600000"], ["2026-01", "2026-02"]),
        ("at:year", ["2026-02-01", "2025-01-31"], ["2025", "2026"]),
        ("at", ["rare", "usual"], ["usual", "rare"]),
    ],
)
def test_groups_get_their_own_estimates(cli, by, dates, groups):
    cli.init("classify")
    small, large = pool(300, share=0.6, seed=1), pool(2700, share=0.1)
    rows = [
        row | {"at": at} for part, at in zip((small, large), dates, strict=True) for row in part
    ]
    write_rows("labelled.csv", rows)
    sample(cli, 300)
    options = "--checked", "sample.csv", "--by", by, "-o", "table.csv"
    result = cli.json("prevalence", "t", "labelled.csv", *options)
    assert [group["values"]["at"] for group in result["groups"]] == groups
    assert [group["method"] for group in result["groups"]] == ["sample", "error rates"]
    for group, part in zip(result["groups"], (large, small), strict=True):
        low, high = of_label(group)["interval"]
        assert low < np.mean([*map(truth, part)]) < high < low + 0.35
    assert "under 50 checked rows" in result["assumptions"][0]
    assert [line["at"] for line in read_sheet("table.csv")][::2] == groups


def test_groups_that_borrow_error_rates_average_to_the_whole(cli):
    cli.init("classify")
    write_rows("labelled.csv", (row | {"part": n % 10} for n, row in enumerate(pool(3000))))
    sample(cli, 200)
    result = cli.json("prevalence", "t", "labelled.csv", "--checked", "sample.csv", "--by", "part")
    shares = [of_label(group)["share"] for group in result["groups"]]
    assert np.mean(shares) == pytest.approx(of_label(result)["share"])


@pytest.mark.slow
def test_what_would_bias_the_estimate_is_refused(cli, labelled):
    def refusal(*options):
        return cli.refused("prevalence", "t", "labelled.csv", *options)

    cli("review", "t", "labelled.csv", "-o", "hard.csv", "--rows", 20)
    hard = fill("hard.csv")
    assert "chosen for being hard" in refusal("--checked", "hard.csv")
    write_rows("bare.csv", [{"text": row["text"], "label": row["label"]} for row in hard])
    assert "chosen for being hard" in refusal("--checked", "bare.csv")
    assert "no sample of it" in refusal("--checked", "data/test.csv")

    checked = sample(cli, 30)
    write_rows("typo.csv", [checked[0] | {"label": "yse"}, *checked[1:]])
    assert "typo.csv:2: the label 'yse'" in refusal("--checked", "typo.csv")
    write_rows("blank.csv", [row | {"label": ""} for row in checked])
    assert "no row is filled in" in refusal("--checked", "blank.csv")

    cli("merge", "t", "sample.csv")
    cli("prevalence", "t", "labelled.csv", "--checked", "sample.csv")
    write_rows("labelled.csv", [row | {"predicted_label": truth(row)} for row in labelled])
    assert "merged into train" in refusal("--checked", "sample.csv")

    write_rows("labelled.csv", [row | {"at": "03/04/2026"} for row in labelled])
    assert "its day or its month first" in refusal("--by", "at")
    assert "no column 'when'" in refusal("--by", "when")
    assert "no column 'predicted_label'" in cli.refused("prevalence", "t", "data/test.csv")


@pytest.mark.slow
def test_span_types_are_counted_by_row(cli):
    cli.init("spans")
    cli("freeze", "t", "-o", "t.json")
    gold = {row["text"]: row["spans"] for row in posts("dev")}
    cli("label", "t.json", write_rows("in.csv", ({"text": t} for t in gold)), "-o", "out.csv")
    cli("review", "t", "out.csv", "--random", "--rows", 60, "-o", "sample.csv")

    def spans(row):
        text = row["text"]
        return (
            "\n".join(f"{s['type']}: {text[s['start'] : s['end']]}" for s in gold[text]) or "none"
        )

    fill("sample.csv", spans, "spans")
    result = cli.json("prevalence", "t", "out.csv", "--checked", "sample.csv")
    shares = {estimate["label"]: estimate["share"] for estimate in result["estimates"]}
    assert shares == pytest.approx({"symptom": 0.5, "drug": 0.25})


def test_coded_events_are_counted_as_summarize_counts_them(cli, server):
    server.reply = chains.script()
    chains.freeze_extractor()
    chains.freeze_linker()
    cli("init", "t", "--terms", "terms.json", *linking.SPELLING)
    texts = [f"post {n} {('rash and rashes', 'nausea', 'hives', 'calm')[n % 4]}" for n in range(40)]
    posted = write_rows("in.csv", ({"text": text} for text in texts))
    cli("label", *chains.CHAIN[1:], posted, "-o", "out.jsonl", "--model", "fake:m")
    assert "Give --checked" in cli.refused("prevalence", "t", "out.jsonl")
    cli("review", "t", "out.jsonl", "--random", "--rows", 40, "-o", "sample.csv")
    terms = {"rashes": "rash", "nausea": "T3", "hives": "Rash | Headache", "calm": "none"}
    fill("sample.csv", lambda row: terms[row["text"].split()[-1]], "terms")
    result = cli.json("prevalence", "t", "out.jsonl", "--checked", "sample.csv")
    for term in cli.json("summarize", "out.jsonl")["terms"][:2]:
        assert of_label(result, term["term"])["count"] == term["posts"] == 10
    shares = {estimate["label"]: estimate["share"] for estimate in result["estimates"]}
    assert shares == pytest.approx(
        {"(any term)": 0.75, "Rash": 0.5, "Nausea": 0.25, "Headache": 0.25}
    )
    assert "no column" in cli.refused("merge", "t", "sample.csv")


@pytest.mark.slow
def test_rows_that_a_person_picked_are_no_sample(cli, labelled):
    def returned(rows):
        return "prevalence", "t", "labelled.csv", "--checked", write_rows("back.csv", rows)

    def blank(rows):
        return [row | {"label": ""} for row in rows]

    rows = sample(cli, 100)
    ordered = sorted(rows, key=lambda row: row["id"])
    positives = [row for row in rows if row["label"]]
    for picked in (
        [row | {"label": row["label"] or ""} for row in rows],
        [*ordered[:50], *blank(ordered[50:])],
        positives,
    ):
        assert "no random sample" in cli.refused(*returned(picked))
    assert "no random sample" in cli.refused("merge", "t", "back.csv", "--into", "test")

    stopped = cli.json(*returned(sorted([*rows[:50], *blank(rows[50:])], key=str)))
    assert (stopped["checked"], stopped["assumptions"]) == (50, [])
    gaps = cli.json(*returned([row for row in rows if row not in positives[5:10]]))
    assert "rows passed over" in gaps["assumptions"][0]
    whole = of_label(cli.json(*returned(rows)))
    assert of_label(gaps)["share"] < whole["share"]
    assert of_label(gaps)["interval"][1] > whole["interval"][1] - 0.01

    write_rows("labelled.csv", [*labelled, *pool(600, share=0.8, seed=1)])
    assert "drawn from 600 rows" in cli.refused(*returned(rows))


def test_a_groups_name_stays_text_in_the_table(cli):
    cli.init("classify")
    write_rows("labelled.jsonl", (row | {"=at": "=1+1"} for row in pool(20)))
    for name in ("table.csv", "table.xlsx"):
        cli("prevalence", "t", "labelled.jsonl", "--by", "=at", "-o", name)
    assert read_sheet("table.csv")[0]["'=at"] == "'=1+1"
    cells = load_workbook("table.xlsx").active["A"][:2]
    assert [(cell.value, cell.data_type) for cell in cells] == [("=at", "s"), ("=1+1", "s")]
