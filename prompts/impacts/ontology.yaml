ClinicalImpacts:
  - id: clinical
    text: >-
      Harm to the writer's body or mind, such as addiction, withdrawal, overdose, illness, injury
      or low mood, and treatment that resulted, such as detox, rehab or hospital care.
SocialImpacts:
  - id: social
    text: >-
      Harm to the writer's work, studies, money, legal standing, housing or relationships, such as
      dismissal, debt, arrest, eviction or a break-up.
