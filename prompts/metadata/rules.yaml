steps:
  - id: step-1
    text: 1. Is it about methods, the virus, animals or cells, with no person in it? Then "no".
  - id: step-2
    text: 2. Is it about another study, a whole population or medicine at large? Then "no".
  - id: step-3
    text: >-
      3. Does it only say where, when or how samples or data were gathered, or who could take part?
      Then "no".
  - id: step-4
    text: >-
      4. Does it relate one variable to another, such as age to viral load, without giving the
      values themselves? Then "no".
  - id: step-5
    text: 5. Does it give a fact about one or more of this paper's patients? Then "yes".
  - id: step-6
    text: 6. Otherwise "no".
