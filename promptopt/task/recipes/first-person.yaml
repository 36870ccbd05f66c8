# Estuar (2026), Team Gazoo! at SMM4H-HeaRD: a self-report filter in front of a span extractor.
pipeline:
  type: each
  window: 1000
  stage:
    type: sequence
    filters:
      - type: prompt
        name: first-person
        asks: {kind: classify, labels: ["no", "yes"], positive: "yes"}
    stage:
      type: prompt
prompts:
  first-person:
    instruction: >-
      Decide whether the writer says anything about their own life, body or circumstances, past or
      present. People often leave out "I". Answer "no" only when the whole text is about other
      people, or is news, advice or a general remark. When in doubt, answer "yes".
