"""Reads and damages the file of a gpuagg index."""

import struct
from dataclasses import dataclass
from pathlib import Path

PAGE_BYTES = 8192
PAGE_HEADER_BYTES = 24
PAGE_LOWER_AT = 12
CRC_AT, VERSION_AT = PAGE_BYTES - 8, PAGE_BYTES - 4
PAGE_ROOM = PAGE_BYTES - PAGE_HEADER_BYTES - 16
TAIL_PAGES = 16

META = struct.Struct("<QIIQQQ")
ENTRY = struct.Struct("<QIIQIIQIIII")


def blocks_of(first: int, size: int) -> range:
    return range(first, first + -(-size // PAGE_ROOM))


def unfinished_crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


@dataclass(frozen=True)
class Segment:
    image: range
    image_bytes: int
    dead: range
    rows: int
    dead_rows: int


class IndexFile:
    """The file as it was when this was made. Ranges are of blocks."""

    def __init__(self, path: Path) -> None:
        self.path, self.data = path, path.read_bytes()
        _, block, size, _, first, last = META.unpack(self.contents(0))
        self.manifest = blocks_of(block, size)
        self.tail = [1 + number % TAIL_PAGES for number in range(first, last + 1)]
        self.segments = [
            Segment(blocks_of(*entry[1:3]), entry[2], blocks_of(*entry[4:6]), entry[7], entry[8])
            for entry in ENTRY.iter_unpack(b"".join(map(self.contents, self.manifest)))
        ]

    def page(self, block: int) -> bytes:
        return self.data[block * PAGE_BYTES :][:PAGE_BYTES]

    def contents(self, block: int) -> bytes:
        (end,) = struct.unpack_from("<H", self.page(block), PAGE_LOWER_AT)
        return self.page(block)[PAGE_HEADER_BYTES:end]

    def overwrite(self, block: int, offset: int, data: bytes) -> None:
        """The server must be stopped."""
        with self.path.open("r+b") as file:
            file.seek(block * PAGE_BYTES + offset)
            file.write(data)

    def flip_bit(self, block: int) -> None:
        contents = self.contents(block)
        middle = len(contents) // 2
        self.overwrite(block, PAGE_HEADER_BYTES + middle, bytes([contents[middle] ^ 4]))

    def miswrite(self, block: int, offset: int, data: bytes) -> None:
        """Changes a page's contents, and its CRC to match."""
        contents = bytearray(self.contents(block))
        contents[offset : offset + len(data)] = data
        self.overwrite(block, PAGE_HEADER_BYTES, bytes(contents))
        self.overwrite(block, CRC_AT, struct.pack("<I", unfinished_crc32c(bytes(contents))))
