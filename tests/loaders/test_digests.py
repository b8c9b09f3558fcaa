from auditor.api import FileDigest

# The first example in the standard that defines SHA-256.
OF_ABC = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"


def test_a_file_is_named_by_its_content(tmp_path):
    (path := tmp_path / "a.txt").write_bytes(b"abc")
    assert FileDigest.of(path) == FileDigest(name="a.txt", sha256=OF_ABC, size=3)
    assert FileDigest.of(path, "weights/a.txt").name == "weights/a.txt"
