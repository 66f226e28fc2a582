"""A store file of version 1 opens whole, and has the bytes that docs/store-file.md describes."""
import gzip
import hashlib
import struct

import pytest

from harness import ROOT

pytestmark = pytest.mark.bindings

# The fixture is a file of one segment after write_usage().
FIXTURE = ROOT / "tests/fixtures/store-file-v1.gz"
NOW = 1_800_000_000_000_000
HOUR = 3_600_000_000
KINDS = ["token_bucket", "leaky_bucket", "fixed_window", "sliding_log", "sliding_counter"]


def limiters(package, path):
    options = {"store": path, "size": 2**20, "clock": lambda: NOW}
    return [package.Limiter("10/hour", name=kind, algorithm=kind, **options,
                            burst=10 if "bucket" in kind else None) for kind in KINDS] + [
        package.Limiter(in_flight=10, name="slots", **options)]


def write_usage(package, path):
    for limiter in limiters(package, path):
        for key in "once", "thrice", "thrice", "thrice":
            limiter.take(key)
        limiter.hold("held", 90)


def test_the_saved_file_opens_whole(package, tmp_path):
    (tmp_path / "store").write_bytes(gzip.decompress(FIXTURE.read_bytes()))
    for limiter in limiters(package, tmp_path / "store"):
        assert [limiter.peek(key).remaining for key in ("once", "thrice", "new")] == [9, 7, 10]
        assert limiter.peek("held").held == 90


def bits(word, *widths):
    for width in widths:
        yield word % 2**width
        word >>= width


def test_a_new_file_follows_the_documented_format(package, tmp_path):
    write_usage(package, tmp_path / "store")
    data = (tmp_path / "store").read_bytes()
    segment = data[4096:]
    assert (data[:16], data[48:52], len(segment)) == (b"LGCOUNTS\1\0\0\0\1\0\0\0", b"REDY", 1050816)
    assert data[32:48] == hashlib.blake2b(data[:32], digest_size=16).digest()
    assert struct.unpack_from("4s5Iq", segment, 64)[:5] == (b"SEGM", 0, 128, 18, 0)
    found, entries = [], list(struct.iter_unpack("qQ", segment[526528:]))
    for identity, first, second, third in struct.iter_unpack("4Q", segment[2240:526528]):
        amount, life, shift, kind, has_block = bits(second, 40, 14, 6, 3, 1)
        if identity and kind < 6:
            found.append((kind, amount))
            assert next(bits(first, 53)) == NOW and 0 < life << shift < 2.01 * HOUR
        if has_block and kind == 3:
            block, earliest, length = bits(third, 15, 15, 15)
            blocks = 2**(block.bit_length() - 1)
            room = len(entries) // blocks
            log = [entries[(block - blocks) * room + (earliest + i) % room] for i in range(length)]
            assert sum(cost for end, cost in log if end == NOW + HOUR) == 3
    assert sorted(found) == [(kind, amount) for kind in range(5) for amount in (1, 3)]
