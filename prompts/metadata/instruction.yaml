- id: task
  text: >-
    Each text is one sentence from a paper that sequenced SARS-CoV-2. Decide whether it gives facts
    about the people whose samples that same paper sequenced. Go through the steps in order, and
    stop at the first that gives an answer.
  locked: true
