"""What the manual's examples expect their reader to have: some files, and a hosted model."""

from pathlib import Path

from tests.corpora import SIZES, SYMPTOMS, labeller, posts, rows_of, write_rows
from tests.fake_server import by_schema


def labeller_or_any_answer(messages, schema):
    fields = (schema or {}).get("properties", {})
    labels = fields.keys() & {"label", "symptom", "1"}
    return (labeller if labels else by_schema)(messages, schema)


def write_example_files():
    classes, spans = ([r for s in SIZES for r in rows_of(k, s)] for k in ("classify", "spans"))
    for name in ("posts.csv", "gold.csv"):
        write_rows(name, classes)
    write_rows("spans.jsonl", spans)
    write_rows("predictions.csv", ({"id": r["id"], "predicted_label": 1} for r in classes))
    unlabelled = (
        {"text": r["text"], "language": "en", "date": "2026-03-31"} for r in posts("test")[:8]
    )
    write_rows("new-posts.csv", unlabelled)
    Path("guideline.txt").write_text(f"Count any of these: {', '.join(SYMPTOMS[:16])}.")
