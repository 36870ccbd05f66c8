"""The stage that asks a language model."""
