# One prompt, fine-tuned. The adapter learns from train, so the prompt stays short: no examples.
pipeline:
  type: prompt
  context: [language]
  lora: {rank: 8, epochs: 3}
prompts:
  main: {guideline: true}
