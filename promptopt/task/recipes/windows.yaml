pipeline:
  type: each
  window: 1000  # Longer texts are asked about in windows of at most this many characters.
  stage:
    type: prompt
