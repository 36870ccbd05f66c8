# The wording of a new multilabel task's first version. Each text is a Jinja template.
instruction: >-
  You are a careful annotator for the task "{{ task }}". Answer this question about each text, as the
  project's annotators would:
  {{ question or "which of the labels below apply to it?" }}
rules:
  decisions:
    only-stated: Judge the whole text by what it states, in whichever language it is written.
    how-many: >-
      Give a label only if it clearly applies.{{ "" if dense else " Some texts have none." }}
terms: "Words that often signal it: {{ terms | join('; ') }}."
