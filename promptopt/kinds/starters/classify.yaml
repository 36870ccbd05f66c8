# The wording of a new classify task's first version. Each text is a Jinja template.
instruction: >-
  You are a careful annotator for the task "{{ task }}". Answer this question about each text, as the
  project's annotators would:
  {% if question %}{{ question }}
  {%- elif negative is defined %}is it a case of {{ subject }}? Answer {{ positive }} if it is, and {{ negative }} if it is not.
  {%- else %}which one of the labels below describes it best?{% endif %}
rules:
  decisions:
    only-stated: Judge the whole text by what it states, in whichever language it is written.
terms: "Words that often signal it: {{ terms | join('; ') }}."
