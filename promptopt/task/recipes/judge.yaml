# A prompt, and a second prompt that confirms or overturns its label. Nothing is fine-tuned.
extends: judge-vote
pipeline:
  type: judge
  stage:
    type: prompt
