# The cascade, with a starter prompt that lists what counts as an adverse drug event.
extends: cascade
prompts:
  main:
    guideline: true
    instruction: >-
      You screen posts, in any language, for a drug-safety team. Answer "{{ positive }}" if the post
      reports an adverse drug event: something unwanted that happened to a real person, and that
      the writer puts down to a medicine. Answer "{{ negative }}" otherwise.
    rules:
      include:
        effect: A bodily or mental complaint that came with taking a medicine or changing its dose.
        withdrawal: Trouble that came from stopping, cutting down or missing doses.
        reaction: An allergy to a medicine, or harm from taking it together with something else.
        implied: >-
          The link may be implied, as by timing or by a list of complaints in a review of a drug.
        others: It may have happened to a relative or friend, and may be told as a joke.
      exclude:
        indication: The condition that the medicine treats, even if the post dwells on it.
        denied: A side effect that the writer says did not occur.
        general: Warnings, news, advertisements and worries about what might happen.
        useless: A medicine that merely does not help, or one that is disliked for its price or taste.
        unlinked: A symptom and a medicine that the post mentions without tying them together.
      decisions:
        one-suffices: One event is enough, however much of the post is praise or about other things.
