"""Fine-tunes an encoder."""
