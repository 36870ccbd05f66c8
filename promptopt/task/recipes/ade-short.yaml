# The cascade, with a short starter prompt about adverse drug events.
extends: cascade
prompts:
  main:
    guideline: true
    instruction: >-
      Does the post say that a medicine harmed someone? Answer "{{ positive }}" if it does, in any
      language. The illness that the medicine is taken for is no such harm. Otherwise, or if you
      cannot tell, answer "{{ negative }}".
