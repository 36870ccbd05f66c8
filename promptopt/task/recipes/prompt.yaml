pipeline:
  type: prompt
