boundaries:
  - id: shortest-phrase
    text: Take the shortest phrase that names the effect, spelled as in the post, without the medicine.
  - id: one-each
    text: Give each effect a phrase of its own.
skips:
  - id: not-caused
    text: Skip the complaint being treated, and effects that are denied, feared or only asked about.
