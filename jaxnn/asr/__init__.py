"""Speech recognition and alignment on arrays in memory. `jaxnn.jobs` does the same on files."""

import lazy_loader

# The members are listed in __init__.pyi, and each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
