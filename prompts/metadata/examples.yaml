decisions:
  - id: stated-value
    text: Half of the people behind these genomes were under 25.
    answer: "yes"
  - id: relationship
    text: Longer shedding went together with lower antibody titres.
    answer: "no"
  - id: one-patient
    text: The donor of isolate 4 was intubated that evening.
    answer: "yes"
  - id: other-study
    text: Investigators elsewhere saw this lineage mostly in teenagers.
    answer: "no"
