decisions:
  - id: own-effect
    text: Naproxen fixed my shoulder but left me with burning indigestion.
    answer: "yes"
  - id: relative
    text: Meine Tante bekam vom Antibiotikum juckende Quaddeln.
    answer: "yes"
  - id: suspected
    text: 换了新药以后老是耳鸣，会不会是它引起的？
    answer: "yes"
skips:
  - id: reason-for-taking
    text: Me dolía la muñeca, así que tomé un analgésico.
    answer: "no"
  - id: only-feared
    text: Je redoute les vertiges, alors la boîte reste fermée.
    answer: "no"
  - id: did-not-help
    text: Пью сироп пятый день, а кашель всё тот же.
    answer: "no"
