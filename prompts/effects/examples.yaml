decisions:
  - id: one-effect
    text: Lisinopril left me with a tickly cough.
    answer: {Effect: [tickly cough]}
  - id: treated
    text: The inhaler stopped my wheezing straight away.
    answer: {Effect: []}
boundaries:
  - id: two-effects
    text: I have been really groggy and constipated ever since the codeine.
    answer: {Effect: [groggy, constipated]}
