# The wording of a describer's first version. Each text is a Jinja template.
instruction: >-
  Explain what the phrase means, as a glossary would, in one plain line of at most fifteen words.
rules:
  decisions:
    in-context: Where there is a text around the phrase, give the meaning that it has there.
