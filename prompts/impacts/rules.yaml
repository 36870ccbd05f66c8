decisions:
  - id: own-experience
    text: Mark only what happened to the writer, now or in the past. Posts often leave out "I".
  - id: implied-cause
    text: The substance need not be named. Assume that use is the cause unless the post gives another.
  - id: every-mention
    text: Mark each impact separately, and each time it is mentioned. Many posts have none.
boundaries:
  - id: shortest-phrase
    text: >-
      Take the shortest phrase that names the impact, spelled as in the post. Leave out the
      subject, leading articles, the substance, and words of time or degree.
  - id: keep-needed-words
    text: Keep a verb or a body part when the phrase names no harm without it, as in "lost my scholarship".
skips:
  - id: other-people
    text: Skip what happened to other people, general statements and advice.
  - id: did-not-happen
    text: Skip impacts that are denied, feared, imagined or only asked about.
  - id: use-and-recovery
    text: Skip substance names, use itself, the intended high, relapse and good news about recovery.
