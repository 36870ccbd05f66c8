# Naskar, Chen, Kang and Conway (2025), team NoviceTrio at the ALTA shared task.
pipeline:
  type: rerank
  name: phase-3
  models: []  # The paper asks three. With none named, the task's model is asked.
  take: 15
  keep: 10
  earlier: 0
  prompt:
    type: prompt
  stage:
    type: rerank
    name: phase-2
    models: []  # The paper asks two.
    take: 30
    keep: 30
    earlier: 1
    prompt:
      type: prompt
      name: shortlist
    stage:
      type: retrieve
      name: phase-1
      retrievers: [generator, edit, exact, overlap, acronym, description, embedding]
      aids: []
      fusion: best
      candidates: 30
      embedding_model: sentence-transformers/all-MiniLM-L6-v2
      generator:
        type: prompt
        name: generator
      describe_mentions:
        type: prompt
        name: describe-mentions
      describe_terms:
        type: prompt
        name: describe-terms
prompts:
  describe-mentions: {}
  describe-terms: {}
