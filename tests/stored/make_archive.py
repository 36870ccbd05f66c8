"""Archives a workspace that holds every stored format. Run it once for a release that changes one:

python -m tests.stored.make_archive tests/stored/RELEASE
"""

import contextlib
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from promptopt.cli import main
from tests.cascade.conftest import save_encoder
from tests.corpora import SIZES, labeller, rows_of, write_corpus, write_rows
from tests.fake_server import FakeServer
from tests.linking import conftest as linking

PORT = 18613
OPTIMIZE = "optimize", "t", "--only", "miner", "--rounds", "1"
LABEL = "label", "t.json", "data/test.jsonl", "-o", "t.csv", "--concurrency", "1"
ENCODER = "model=tiny", "epochs=12", "learning_rate=0.004", "freeze_embeddings=false"


def cli(*arguments, status=0):
    try:
        main([*arguments])
    except SystemExit as exit:
        assert (exit.code or 0) == status, arguments


def fill():
    write_corpus("spans")
    write_rows("all.jsonl", [row for split in SIZES for row in rows_of("spans", split)])
    cli("init", "t", "--train", "all.jsonl", "--model", "fake:m")
    cli(*OPTIMIZE)
    cli("freeze", "t", "-o", "t.json")
    cli(*LABEL, "--max-calls", "20", status=1)

    save_encoder("tiny")
    settings = [word for setting in ENCODER for word in ("--set", f"encoder.{setting}")]
    cli("init", "encoder", *write_corpus("classify"), "--recipe", "encoder", *settings)
    write_rows("encoder-rows.jsonl", rows_of("classify", "dev"))
    cli("init", "link", *linking.write_corpus(), *linking.SPELLING)
    shutil.copy("dev.jsonl", "link-rows.jsonl")
    for task in ("encoder", "link"):
        cli("train", task)
        cli("freeze", task, "-o", f"{task}.json")
    for unneeded in ("tiny", "runs/train", ".git/hooks", ".git/logs"):
        shutil.rmtree(unneeded, ignore_errors=True)


if __name__ == "__main__":
    archive = Path(f"{sys.argv[1]}.tar.xz").resolve()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        FakeServer(labeller, port=PORT) as server,
    ):
        os.environ |= {"FAKE_BASE_URL": server.url, "GIT_CONFIG_GLOBAL": os.devnull}
        os.environ |= dict.fromkeys(("XDG_DATA_HOME", "XDG_CONFIG_HOME"), f"{folder}/home")
        fill()
        with tarfile.open(archive, "x:xz") as tar:
            tar.add(".", filter=lambda member: member.replace(uname="", gname="", deep=False))
