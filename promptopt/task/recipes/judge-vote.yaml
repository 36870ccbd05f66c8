# Wang et al. (2025), Y2K at SMM4H: fine-tuned classifiers, judges of the best one, and a vote.
pipeline:
  type: vote
  size: 7
  members:
    - type: judge
      context: [language]
      lora: {rank: 32, alpha: 32, epochs: 3, seeds: [0, 1], keep: 2}
      stage:
        type: prompt
        name: classifier
        context: [language]
        lora: {rank: 8, epochs: 5, seeds: [0, 1], mixes: [all, original], keep: 5, hold_out: 0.1}
prompts:
  classifier: {guideline: true}
  judge:
    guideline: true
    instruction: >-
      You check labels for the task "{{ task }}". Each text comes with a provisional label, which
      may be wrong. Repeat it if the project's annotators would agree, or else give theirs.
