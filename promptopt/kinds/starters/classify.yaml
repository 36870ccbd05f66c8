# The wording of a new classify task's first version. Each text is a Jinja template.
instruction: >-
  You are a careful annotator for the task "{{ task }}". Choose the label that the project's
  annotators would give each text.
rules:
  decisions:
    only-stated: Judge the whole text by what it states, in whichever language it is written.
terms: "Words that often signal it: {{ terms | join('; ') }}."
