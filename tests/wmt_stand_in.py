"""Archives with WMT14's names, layout and dirt, filled from the public samples.

python tests/wmt_stand_in.py ../shared/data FOLDER
"""

import gzip
import hashlib
import io
import sys
import tarfile
from pathlib import Path

import yaml
from sacremoses import MosesDetokenizer

from mtkit.data.description import load_description

LINES, TEST_LINES = 600, 12  # in each training corpus, and in each test set
RAW_SEGMENT = "AT&amp;T  < R&D >"  # not XML, and no entity may be decoded


def read_gzip(path):
    return gzip.decompress(path.read_bytes()).decode().split("\n")[:-1]


def training_file(lines, language):
    """Each side has its stray line breaks in other places. Three pairs are to be dropped."""
    lines = [line.encode() for line in lines]
    first = 5 if language == "en" else 9
    lines[first] = lines[first].replace(b" ", b"\r", 1)
    lines[first + 1] = lines[first + 1].replace(b" ", "\u2028".encode(), 1)
    lines[20] = b"" if language == "en" else lines[20]
    lines[21] += b" \xff" if language == "en" else b""
    lines[22] = lines[0]
    return b"\n".join(lines) + b"\n"


def sgml_file(lines):
    segments = [f'<seg id="{i}">{line}</seg>' for i, line in enumerate([*lines, RAW_SEGMENT], 1)]
    head = ['<srcset setid="newstest" srclang="any">', '<doc docid="1" genre="news">', "<p>"]
    return "\n".join([*head, *segments, "</p>", "</doc>", "</srcset>", ""]).encode()


def texts(shared, pair, language, lines):
    """Training text and test text for one side of en-`pair`."""
    captions = read_gzip(shared / f"multi30k/val.{language}.gz")
    if pair == "fr":
        return read_gzip(shared / f"multi30k/train.{language}.gz"), captions
    detokenize = MosesDetokenizer(language).detokenize
    sample = read_gzip(shared / f"wmt14-sample/train.tok.{language}.gz")[: 3 * lines]
    return [detokenize(line.split()) for line in sample], captions


def build(shared, folder, lines=LINES):
    """Write the archives, and beside them a description of each pair with their checksums."""
    archives = {}
    for pair in ("de", "fr"):
        members = {
            "training-parallel-europarl-v7.tgz": f"training/europarl-v7.{pair}-en.{{}}",
            "training-parallel-commoncrawl.tgz": f"commoncrawl.{pair}-en.{{}}",
            "training-parallel-nc-v9.tgz": f"training/news-commentary-v9.{pair}-en.{{}}",
        }
        if pair == "fr":
            members["training-parallel-un.tgz"] = "un/undoc.2000.fr-en.{}"
            members["training-giga-fren.tar"] = "giga-fren.release2.fixed.{}.gz"
        for language in ("en", pair):
            train, test = texts(shared, pair, language, lines)
            for i, (archive, member) in enumerate(members.items()):
                content = training_file(train[i * lines : (i + 1) * lines], language)
                content = gzip.compress(content) if member.endswith(".gz") else content
                archives.setdefault(archive, {})[member.format(language)] = content
            role = "src" if language == "en" else "ref"
            for archive, member, start in (
                ("test.tgz", f"test/newstest2013-src.{language}.sgm", 0),
                ("test-full.tgz", f"test-full/newstest2014-{pair}en-{role}.{language}.sgm", 100),
            ):
                content = sgml_file(test[start : start + TEST_LINES - 1])
                archives.setdefault(archive, {})[member] = content

    folder.mkdir(parents=True, exist_ok=True)
    for name, members in archives.items():
        with tarfile.open(folder / name, "w:gz" if name.endswith("tgz") else "w") as tar:
            # Sorted by language, so that the two sides of a pair are not neighbours.
            for member in sorted(members, key=lambda member: member[::-1]):
                entry = tarfile.TarInfo(member)
                entry.size = len(members[member])
                tar.addfile(entry, io.BytesIO(members[member]))
    for pair in ("de", "fr"):
        downloads = []
        for real in load_description(f"wmt14-en{pair}")[0].downloads:
            digest = hashlib.new(real.algorithm, (folder / real.name).read_bytes()).hexdigest()
            downloads.append({"url": real.url, real.algorithm: digest})
        description = {"extends": f"wmt14-en{pair}", "downloads": downloads}
        (folder / f"stand-in-en{pair}.yaml").write_text(yaml.safe_dump(description))


if __name__ == "__main__":
    build(Path(sys.argv[1]), Path(sys.argv[2]), lines=3300)
