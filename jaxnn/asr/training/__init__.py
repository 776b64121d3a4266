"""Training from audio and text alone, as stages that can be called one by one, or replaced.

    data = prepare(utterances, lexicon)
    model = flat_start(data)
    model = tie_states(data, model)
    model = train_network(align(data, model), model)

Each stage gives a whole `Model`. `asr.train` runs them, and keeps checkpoints between them.
"""

import lazy_loader

# The members are listed in __init__.pyi, and each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
