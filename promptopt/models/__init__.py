"""Language models behind one request type, with cache, retries and budget."""
