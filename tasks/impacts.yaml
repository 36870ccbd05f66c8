# A sample task. Its rows are synthetic and model-labelled.
format: 1
kind: spans
labels: [ClinicalImpacts, SocialImpacts]
data:
  train: tasks/impacts/train.jsonl
  dev: tasks/impacts/dev.jsonl
  test: tasks/impacts/test.jsonl
  columns: {id: id, text: text, spans: spans}
model: local:HuggingFaceTB/SmolLM2-360M-Instruct
objective: strict_f1
pipeline:
  type: each
  window: 1000
  stage:
    type: prompt
