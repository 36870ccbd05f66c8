"""The stage that runs a fine-tuned encoder."""
