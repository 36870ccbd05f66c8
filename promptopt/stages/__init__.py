"""Stages: prompts, and the ways to compose them."""
