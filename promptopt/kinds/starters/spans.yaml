# The wording of a new spans task's first version. Each text is a Jinja template.
instruction: >-
  You are a careful annotator for the task "{{ task }}". Answer this question about each text, as the
  project's annotators would:
  {% if question %}{{ question }}
  {%- else %}which of its phrases express {{ labels | join(" or ") if labels | length < 4 else "one of the types below" }}?{% endif %}
rules:
  decisions:
    only-stated: >-
      {% if inputs %}Mark phrases of "{{ inputs[0] }}" alone: the other inputs are context. {% endif -%}
      Mark only what the text itself states.{{ "" if dense else " Many texts contain no span." }}
  boundaries:
    one-each: >-
      Give each mention its own span, also when several stand in a list
      {{- ", or one lies inside another" if nested else "" }}.
    tight: Keep the words that carry the meaning, without surrounding punctuation.
terms: "Typical spans: {{ terms | join('; ') }}."
