"""Beam search, on the host, through a prefix tree that is composed on the fly with an automaton.

A token is a state of the graph together with a state of the automaton. Two kinds of look-ahead
steer the pruning, and neither changes a path's final score, so a wide beam gives the exact result.
"""

from jaxnn.hmm.beam.layout import IN_PAUSE, IN_WORD, WORD_START, SearchGraph
from jaxnn.hmm.beam.state import Pruning, Search

__all__ = ["IN_PAUSE", "IN_WORD", "WORD_START", "Pruning", "Search", "SearchGraph"]
