"""The `vllm:` engine."""
