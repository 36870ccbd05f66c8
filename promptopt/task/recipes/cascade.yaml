# After Allam and Jaulent (2026), Limics at SMM4H-HeaRD: an encoder in front of an LLM arbiter.
pipeline:
  type: route
  send: band
  max_share: 0.25
  first:
    type: encoder  # XLM-R base, unless `model` or `preset` names another.
    hold_out: 0.1  # `optimize` learns from these rows, which the encoder has not seen.
  arbiter:
    type: prompt
