decisions:
  - id: what-counts-as-medicine
    text: >-
      Prescription and over-the-counter drugs, vaccines, injections and medicated creams count,
      whether or not the post gives their name.
  - id: suspected-link
    text: >-
      A suspected link is enough, as when a new symptom follows a dose or the writer asks whether
      the medicine caused a symptom that they have.
  - id: mild-or-past
    text: Mild effects, past effects and effects of a medicine that otherwise helps all count.
  - id: stopping
    text: Allergic reactions count, and so do withdrawal symptoms from stopping a medicine.
skips:
  - id: treated-symptom
    text: The symptom that the medicine was taken to treat is not an adverse effect.
  - id: lack-of-efficacy
    text: A medicine that fails to help, or stops helping, has not caused an adverse effect.
  - id: did-not-happen
    text: Effects that are denied, feared, warned of or only asked about do not count.
  - id: no-known-patient
    text: News, studies, adverts, leaflets and rumours about strangers do not count.
  - id: other-cause
    text: Symptoms that the post puts down to illness, food, alcohol or injury do not count.
