types:
  - id: both-types
    text: Heroin gave me a collapsed vein and then I was laid off for nodding at the till.
    answer: {ClinicalImpacts: [collapsed vein], SocialImpacts: [laid off]}
  - id: treatment
    text: checked myself into detox once the tremors began
    answer: {ClinicalImpacts: [detox, tremors], SocialImpacts: []}
decisions:
  - id: someone-else
    text: A guy from my old band overdosed and later went bankrupt.
    answer: {ClinicalImpacts: [], SocialImpacts: []}
  - id: denied
    text: Tried kratom twice, felt relaxed, no nausea afterwards.
    answer: {ClinicalImpacts: [], SocialImpacts: []}
boundaries:
  - id: no-degree-or-time
    text: I've had really awful withdrawals ever since Sunday.
    answer: {ClinicalImpacts: [withdrawals], SocialImpacts: []}
  - id: verb-needed
    text: Thanks to coke I lost my scholarship and was arrested that same spring.
    answer: {ClinicalImpacts: [], SocialImpacts: [lost my scholarship, arrested]}
