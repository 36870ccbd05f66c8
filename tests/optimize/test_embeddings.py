"""Examples that are retrieved by a local embedding model."""

from pathlib import Path

from tests.linking.conftest import tiny_embedding  # noqa: F401 (a fixture)
from tests.optimize.scripts import FIRST_MESSAGES, MINER, has_symptom, label
from tests.optimize.test_moves import add_example, assert_frozen_asks_alike, kept


def test_they_are_raced_and_frozen_when_the_task_names_a_model(cli, server, start, tiny_embedding):  # noqa: F811
    folder = tiny_embedding[1].partition("=")[2]
    start("classify", settings=f"embedding_model: {folder}")
    examples = Path("prompts/t/examples.yaml").read_text()
    add_example({"nearest": 16})
    cli("eval", "t")
    by_characters = [request.messages for request in server.requests]
    Path("prompts/t/examples.yaml").write_text(examples)

    def reply(messages, schema):
        helped = len(messages) == FIRST_MESSAGES + 2 * 16 and messages not in by_characters
        return label(helped and has_symptom(messages))

    server.reply = reply
    assert kept(cli.json(*MINER, "--model", "fake:new")) == ["16 nearest examples by embeddings"]
    assert_frozen_asks_alike(cli, server)
