# Kaur, Bedi and Singh (2026), Team TIET at SMM4H-HeaRD: one encoder, balanced over languages.
pipeline:
  type: encoder
  model: FacebookAI/xlm-roberta-base
  epochs: 3
