"""Benchmarks of `prevalence`, `review` and `merge`, in which a corpus's gold plays the person.

    python -m benchmarks.checking.intervals DATA
    python -m benchmarks.checking.hard_rows DATA
    python -m benchmarks.checking.flipped_labels DATA

DATA holds the folders `ade-multilingual` and `banking77`, each with a CSV file for
each split. No language model is used: the labeller is TF-IDF with logistic regression.
"""
