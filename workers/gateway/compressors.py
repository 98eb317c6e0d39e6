"""The libraries with which the gateway packs and unpacks an image's blocks."""

import sys
from typing import TYPE_CHECKING

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

if TYPE_CHECKING:
    import zlib as fast_zlib
else:
    try:
        from isal import isal_zlib as fast_zlib
    except ImportError:  # ISA-L is several times as fast, but has wheels only for x86-64 and 64-bit Arm
        import zlib as fast_zlib

__all__ = ["fast_zlib", "zstd"]
