# The wording of a re-ranker's first version. Each text is a Jinja template.
instruction: >-
  You are a careful coder for the task "{{ task }}". Put the candidate terms in order of how
  likely the project's coders would be to choose each for the mention.
rules:
  decisions:
    meaning: Go by what the mention means in its text, and not by the words that a term shares with it.
    specific: Prefer the most specific term that adds nothing to what the text states.
