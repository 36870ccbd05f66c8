"yes":
  - id: patient-facts
    text: >-
      It states the age, sex, symptoms, severity, other illnesses, laboratory results, treatment,
      vaccination, travel or outcome of those people, or points to a table that does.
"no":
  - id: anything-else
    text: Any other sentence, even one about patients.
