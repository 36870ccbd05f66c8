# The wording of a term generator's first version. Each text is a Jinja template.
instruction: >-
  You are a careful coder for the task "{{ task }}". Give the dictionary term that the project's
  coders would choose for the mention, worded as the dictionary words it.
rules:
  decisions:
    specific: Name the most specific term that adds nothing to what the text states.
