"""Transcripts, lexicons and language models, compiled to graphs over a topology's units."""
