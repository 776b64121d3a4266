"""Forced alignment: when each word and phone of a known text was said."""
