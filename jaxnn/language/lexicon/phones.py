"""Phones as lexicons write them."""

import re
from functools import cache

Pronunciation = tuple[str, ...]
Pronunciations = tuple[Pronunciation, ...]  # Those of one word, the likeliest first.

_STRESSED = re.compile(r"(A[AEHOWY]|E[HRY]|I[HY]|O[WY]|U[HW])[012]")


@cache
def unstressed(phone: str) -> str:
    """The phone that is modelled for a lexicon's phone: ARPAbet vowels lose their stress digit."""
    return phone[:2] if _STRESSED.fullmatch(phone) else phone
