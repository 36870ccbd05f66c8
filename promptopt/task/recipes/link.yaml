# Codes mentions with no language model. `train` tunes the embedding and fits the fusion.
pipeline:
  type: retrieve
  retrievers: [exact, acronym, ngrams, embedding]
  aids: [mentions, abbreviations, coordination]
  embedding_model: sentence-transformers/all-MiniLM-L6-v2
  tune: {epochs: 5}
