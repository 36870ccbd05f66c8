# The wording of a new spans task's first version. Each text is a Jinja template.
instruction: >-
  You are a careful annotator for the task "{{ task }}". Mark every span that expresses
  {{ labels | join(" or ") if labels | length < 4 else "one of the types below" }}, exactly as the project's annotators would.
rules:
  decisions:
    only-stated: >-
      Mark only what the text itself states.{{ "" if dense else " Many texts contain no span." }}
  boundaries:
    one-each: Give each mention its own span, also when several stand in a list.
    tight: Keep the words that carry the meaning, without surrounding punctuation.
terms: "Typical spans: {{ terms | join('; ') }}."
