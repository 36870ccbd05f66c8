"""The `local:` engine, built on transformers."""
