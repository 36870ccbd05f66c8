# Kaur, Bedi and Singh (2026), Team TIET at SMM4H-HeaRD: one encoder, balanced over languages.
pipeline:
  type: encoder  # XLM-R base, unless `model` or `preset` names another.
