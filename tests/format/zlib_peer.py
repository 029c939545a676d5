"""zlib's side of test_zlib.c. Usage: zlib_peer.py read|write DIRECTORY

For each NAME.plain, `read` requires NAME.deflate to be one stream of those bytes. `write` makes
NAME.deflate, with a stream for each setting, one after another.
"""

import sys
import zlib
from pathlib import Path

RAW = -15
STRATEGIES = (zlib.Z_DEFAULT_STRATEGY, zlib.Z_FILTERED, zlib.Z_HUFFMAN_ONLY, zlib.Z_RLE, zlib.Z_FIXED)
FLUSHES = (zlib.Z_PARTIAL_FLUSH, zlib.Z_SYNC_FLUSH, zlib.Z_FULL_FLUSH, zlib.Z_BLOCK)


def streams(plain):
    for level in range(10):
        for strategy in STRATEGIES:
            # The less memory, the shorter the blocks.
            writer = zlib.compressobj(level, zlib.DEFLATED, RAW, max(level, 1), strategy)
            yield writer.compress(plain) + writer.flush()
    for flush in FLUSHES:
        writer = zlib.compressobj(wbits=RAW)
        pieces = (plain[at : at + 777] for at in range(0, len(plain), 777))
        yield b"".join(writer.compress(p) + writer.flush(flush) for p in pieces) + writer.flush()


def read(plain, path):
    reader = zlib.decompressobj(RAW)
    if reader.decompress(path.read_bytes()) != plain or not reader.eof or reader.unused_data:
        sys.exit(f"{path.name} is not one stream of its input")


def write(plain, path):
    path.write_bytes(b"".join(streams(plain)))


def main(verb, directory):
    paths = sorted(Path(directory).glob("*.plain"))
    for path in paths:
        {"read": read, "write": write}[verb](path.read_bytes(), path.with_suffix(".deflate"))
    print(len(paths))


if __name__ == "__main__":
    main(*sys.argv[1:])
