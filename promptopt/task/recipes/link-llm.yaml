# The `link` recipe, with a language model as a second opinion on the mentions that are in doubt.
pipeline:
  type: rerank
  below: 0.7  # Mentions that are coded with this confidence or more are not asked about.
  take: 10
  keep: 3
  absent: 5
  prompt:
    type: prompt
  stage:
    type: retrieve
    retrievers: [exact, acronym, ngrams, embedding]
    aids: [mentions, abbreviations, coordination]
    embedding_model: sentence-transformers/all-MiniLM-L6-v2
    tune: {epochs: 5}
