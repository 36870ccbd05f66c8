"""Fine-tunes a language model with a LoRA adapter."""
