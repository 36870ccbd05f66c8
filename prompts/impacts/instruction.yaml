- id: task
  text: >-
    You label forum posts about non-medical use of drugs or alcohol. Find every phrase in which
    the writer reports an impact that their own use has had on them, and give it a type.
  locked: true
