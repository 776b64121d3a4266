"""Grammars: JSGF and lists of phrases, compiled to automata."""

from jaxnn.language.grammar.jsgf import jsgf_grammar
from jaxnn.language.grammar.network import phrase_grammar

__all__ = ["jsgf_grammar", "phrase_grammar"]
