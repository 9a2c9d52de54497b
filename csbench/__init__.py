"""csbench: how many dB is a compressed-sensing algorithm from the best possible?

Names load on first use, so that importing csbench, or asking for `--help`, is instant.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
