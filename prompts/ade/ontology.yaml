"yes":
  - id: adverse-effect
    text: >-
      The writer or someone they know took a medicine, had an unwanted physical or mental effect,
      and the post links that effect to the medicine.
"no":
  - id: no-adverse-effect
    text: Any other post, even one that names both a medicine and a symptom.
