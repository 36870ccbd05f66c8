"""With an invented folder in MedDRA's layout."""

import json
from pathlib import Path

import pytest

from tests.linking.conftest import SPELLING, names

LLTS = [
    ("1", "Headache", "1", "Y"),
    ("2", "Head pain", "1", "Y"),
    ("3", "Cephalgia", "1", "N"),
    ("4", "Head cold", "4", "Y"),
]


@pytest.fixture
def meddra(workspace):
    (folder := Path("release/MedAscii")).mkdir(parents=True)
    files = {
        "llt": [f"{c}${name}${pt}$$$$$$${current}$$" for c, name, pt, current in LLTS],
        "pt": ["1$Headache$$90$$$$$$$$", "4$Head cold$$91$$$$$$$$"],
        "mdhier": [
            "1$7$8$92$Headache$h$g$Vessels$Ves$$90$N$",
            "1$5$6$90$Headache$h$g$Nerves$Ner$$90$Y$",
            "4$5$6$91$Head cold$h$g$Germs$Ger$$91$Y$",
        ],
        "meddra_release": ["99.1$English$$$$"],
    }
    for name, lines in files.items():
        (folder / f"{name}.asc").write_bytes("".join(f"{line}\r\n" for line in lines).encode())
    return "--terms", "release", *SPELLING


def test_results_carry_the_hierarchy_and_no_retired_term(cli, code, meddra):
    cli("init", "t", *meddra)
    pain, retired = code("head pain", "Cephalgia, head")

    parents = {"pt_id": "1", "pt": "Headache", "soc_id": "90", "soc": "Nerves"}
    assert pain["predicted_terms"][0] == {"id": "2", "term": "Head pain", **parents}
    assert sorted(names(retired)) == ["Head cold", "Head pain", "Headache"]
    side = json.loads(
        Path(cli.json("label", "t.json", "in.jsonl", "-o", "o.csv")["side_file"]).read_text()
    )
    assert (side["dictionary"]["release"], side["dictionary"]["terms"]) == ("99.1", 3)


@pytest.mark.parametrize(("level", "score", "listed"), [("llt", 0, 3), ("pt", 1, 2)])
def test_the_level_decides_what_is_right(cli, code, meddra, level, score, listed):
    Path("dev.csv").write_text("mention,code\nhead pain,1\nheadache,3\n")
    said = cli("init", "t", *meddra, "--dev", "dev.csv", "--level", level).err

    assert ("non-current" in said) == (level == "llt")
    assert cli.json("eval", "t")["score"] == score
    assert len(names(code("head pain", "headache")[0])) == listed
    scored = cli.json("score", "dev.csv", "out.jsonl", "--terms", "release", "--level", level)
    assert scored["score"] == score


def test_a_mention_of_a_retired_term_teaches_its_pt(cli, code, meddra):
    Path("train.csv").write_text("mention,code\nmy skull throbs,3\n")
    Path("dev.csv").write_text("mention,code\nhead pain,2\n")
    cli("init", "t", *meddra, "--train", "train.csv", "--dev", "dev.csv", "--no-test")
    cli("train", "t")
    assert names(code("my skull throbs")[0])[0] == "Headache"


def test_a_table_of_llts_keeps_their_currency(cli, code):
    lines = ["llt_code,llt_name,pt_code,llt_currency", *map(",".join, LLTS)]
    Path("llt.csv").write_text("\n".join(lines))
    cli("init", "t", "--terms", "llt.csv", *SPELLING)
    assert sorted(names(code("Cephalgia, head")[0])) == ["Head cold", "Head pain", "Headache"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [("5$x$9$$$$$$$Y$$", "no PT '9'"), ("5$x$1$$$$$$$?$$", "Y or N"), ("5$x$", "10 or more")],
)
def test_a_bad_line_is_named(cli, meddra, line, cause):
    with Path("release/MedAscii/llt.asc").open("a") as file:
        file.write(line)
    said = cli.refused("init", "t", *meddra)
    assert "llt.asc:5" in said and cause in said
