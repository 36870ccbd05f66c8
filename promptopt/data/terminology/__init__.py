"""Dictionaries of terms, such as MedDRA, and the rows that are coded with them."""
