# A sample task. Its rows are synthetic and model-labelled.
format: 1
kind: classify
labels: ["0", "1"]
positive: "1"
names: {"0": "no", "1": "yes"}
data:
  train: tasks/metadata/train.tsv
  dev: tasks/metadata/dev.tsv
  test: tasks/metadata/test.tsv
  columns: {id: pmcid, text: text, label: label}
model: local:HuggingFaceTB/SmolLM2-1.7B-Instruct
objective: f1
