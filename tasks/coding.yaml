# A sample task. Its rows are synthetic and model-labelled, and its dictionary is invented.
format: 1
kind: link
dictionary: d52172cdd8fa529ee65a296f3800cce6c20b749bfed5245aa1af4ccb00db200d
data:
  train: tasks/effects/train.jsonl
  dev: tasks/effects/dev.jsonl
  test: tasks/effects/test.jsonl
  terms: tasks/effects/terms.csv
  columns: {id: mention_id, text: text, mention: mention, code: code, group: id}
model: local:HuggingFaceTB/SmolLM2-360M-Instruct
objective: acc_at_1
pipeline:
  type: retrieve
  retrievers: [exact, ngrams, embedding]
  embedding_model: sentence-transformers/all-MiniLM-L6-v2
