"""Stages that combine other stages."""
