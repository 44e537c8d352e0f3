"""ExLlamaV3's generator without a GPU. Importing this package prepares the library for that.

Everything here leans on the library's private names, and a GPU run imports none of it.
"""

from app.engine.cpu.shim import install

install()
