Effect:
  - id: effect
    text: A symptom or harm that a medicine caused, or is suspected of causing.
