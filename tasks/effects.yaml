# A sample task. Its rows are synthetic and model-labelled.
format: 1
kind: spans
labels: [Effect]
data:
  train: tasks/effects/train.jsonl
  dev: tasks/effects/dev.jsonl
  test: tasks/effects/test.jsonl
  columns: {id: id, text: text, spans: spans}
model: local:HuggingFaceTB/SmolLM2-360M-Instruct
objective: strict_f1
