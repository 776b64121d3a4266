"""Acoustic models, which turn samples into emissions, and the parts that they are made of."""

import lazy_loader

# The members are listed in __init__.pyi, and each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
