"""`init` with a file that is partly labelled, or has very few rows."""

import json
from pathlib import Path

import pytest

from tests.conftest import git
from tests.corpora import rows_of, write_rows
from tests.linking import conftest as linking
from tests.review.conftest import fill, pool, read_sheet

MODEL = "--model", "fake:m"


def sizes(result):
    return {name: split["rows"] for name, split in result["splits"].items()}


@pytest.mark.parametrize(
    ("kind", "name", "blank"),
    [("classify", "all.csv", {"label": ""}), ("spans", "all.jsonl", {"spans": None})],
)
def test_rows_with_no_label_become_the_pool(cli, kind, name, blank):
    labelled = [*rows_of(kind, "train"), *rows_of(kind, "dev")]
    bare = [labelled[0] | {"id": row["id"], "text": row["text"]} | blank for row in pool(130)]
    made = cli.json("init", "t", "--train", write_rows(name, [*bare, *labelled]), *MODEL)
    assert sum(sizes(made).values()) == 180 and "test" in sizes(made)
    assert made["pool"] == {"rows": 130, "file": "tasks/t.rows/pool.jsonl"}
    kept = [json.loads(line) for line in Path(made["pool"]["file"]).read_text().splitlines()]
    assert [row["text"] for row in kept] == [row["text"] for row in bare]
    git("add", "-A")
    assert "pool" not in git("ls-files")
    assert cli.json("review", "t", made["pool"]["file"], "-o", "s.csv", "--rows", 5)["rows"] == 5

    before = cli.json("audit", "t")["rows"]
    bare[0] |= {column: labelled[0][column] for column in blank}
    write_rows(name, [*bare, *labelled])
    assert cli.json("audit", "t")["rows"] == before + 1


def test_mentions_with_no_code_become_the_pool(cli):
    rows = [{"mention": lay, "code": linking.CODES[name]} for lay, name in linking.LAY.items()]
    train = write_rows("m.csv", [*rows, {"mention": "sore toe", "code": ""}])
    made = cli.json("init", "t", "--train", train, *linking.write_terms(), *linking.SPELLING)
    assert (made["pool"]["rows"], sum(sizes(made).values())) == (1, len(rows))


@pytest.mark.parametrize(("kind", "column"), [("classify", "label"), ("spans", "spans")])
def test_blanks_that_may_be_negatives_are_refused(cli, kind, column):
    rows = [row | {column: row[column] or None} for row in rows_of(kind, "train")]
    refusal = cli.refused("init", "t", "--train", write_rows("all.jsonl", rows))
    assert f"all.jsonl:1: {column!r} is empty, which could mean unlabelled or negative" in refusal
    assert not list(Path().glob("tasks/*"))


@pytest.mark.slow
def test_few_rows_are_cross_validated_until_there_is_a_test_split(cli, server):
    rows = rows_of("classify", "train")
    train = write_rows("few.csv", rows)
    assert "cross-validated over 120 rows" in cli("init", "u", "--train", train, *MODEL).out
    assert "test" in sizes(cli.json("init", "v", "--train", train, "--no-cross-validate"))
    made = cli.json("init", "t", "--train", train, *MODEL)
    assert sizes(made) == {"train": 84, "dev": 36}
    assert made["cross_validation"] == {
        "rows": 120,
        "positives": 60,
        "margin": 0.1,
        "least_gain": 0.14,
    }
    assert "terms-" not in Path("prompts/t/ontology.yaml").read_text()

    run = cli.json("optimize", "t", "--only", "miner")
    assert run["version"] > 1 and run["cv"]["rows"] == 120 - 8 and not run["gain_shown"]
    assert cli.json("eval", "t", "--split", "cv")["score"] == run["cv"]["after"]
    server.requests.clear()
    assert cli.json("eval", "t", "--split", "cv", "--model", "fake:new")["usage"]["calls"] == 112
    for seen in server.requests:
        *examples, question = (message["content"] for message in seen.messages)
        [text] = (row["text"] for row in rows if row["text"] in question)
        assert text not in " ".join(examples)
    assert "in cross-validation" in cli("optimize", "t", "--only", "miner").out
    cli("report", "t", "-o", "t.html")
    assert '"split":"cv"' in Path("t.html").read_text()

    write_rows("labelled.csv", pool(200))
    assert cli.json("prevalence", "t", "labelled.csv")["basis"] == "cv"
    cli("review", "t", "labelled.csv", "--random", "--rows", 50, "-o", "s.csv")
    fill("s.csv")
    cli("merge", "t", "s.csv", "--into", "test")
    run = cli.json("optimize", "t", "--only", "miner")
    assert run["cv"] is None and run["test"]["rows"] == len(read_sheet("s.csv"))
