# Allam and Jaulent (2026), Limics at SMM4H-HeaRD: the encoder learns "ambiguous" as a third label.
extends: ade-long
pipeline:
  type: route
  send: ambiguous-and-positive
  first:
    type: encoder  # XLM-R base, unless `model` or `preset` names another.
    sampling: downsample
    hold_out: 0.1
    categories:
      positive:
        - type: prompt
          name: explicit
          asks: {kind: classify, labels: ["no", "yes"], positive: "yes"}
        - type: prompt
          name: withdrawal
          asks: {kind: classify, labels: ["no", "yes"], positive: "yes"}
        - type: prompt
          name: reaction
          asks: {kind: classify, labels: ["no", "yes"], positive: "yes"}
        - type: prompt
          name: efficacy
          asks: {kind: classify, labels: ["no", "yes"], positive: "yes"}
      ambiguous:
        - type: prompt
          name: doubtful
          asks: {kind: classify, labels: ["no", "yes"], positive: "yes"}
        - type: prompt
          name: vague
          asks: {kind: classify, labels: ["no", "yes"], positive: "yes"}
  arbiter:
    type: prompt
prompts:
  explicit:
    instruction: Is a particular unwanted effect plainly put down to a medicine in this text?
  withdrawal:
    instruction: Does the text tell of depending on a medicine, or of trouble from coming off one?
  reaction:
    instruction: >-
      Does the text tell of an allergy to a medicine, or of harm from combining one with something
      else?
  efficacy:
    instruction: Does the text say that a medicine used to help and has ceased to?
  doubtful:
    instruction: >-
      Does the writer only wonder, guess or pass on hearsay that a medicine caused some harm?
  vague:
    instruction: >-
      Does the text tell of feeling unwell around a medicine, while leaving open what the trouble
      is or whether the medicine is behind it?
