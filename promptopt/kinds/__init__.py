"""Task kinds. Each owns its answer schema, parsing, per-row counts and error categories."""
