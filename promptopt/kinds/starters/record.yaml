# The wording of a new record task's first version. Each text is a Jinja template.
instruction: >-
  You are a careful annotator for the task "{{ task }}". Fill in the fields below for each text, as
  the project's annotators would.{{ " " ~ question if question else "" }}
rules:
  decisions:
    only-stated: Go by what the text itself states.
  boundaries:
    own-words: Where a field takes words from the text, copy them exactly, and no more than it needs.
terms: "Phrases that it often holds: {{ terms | join('; ') }}."
