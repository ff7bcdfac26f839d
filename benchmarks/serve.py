"""The server's throughput, latency and behaviour under overload, beside a plain CTranslate2
loop."""

import argparse
import asyncio
import json
import logging
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from measure import MTKIT, PUBLIC_DATA, machine

from mtkit import Translator
from mtkit.text.lines import read_lines
from mtkit.util.processes import core_count
from mtkit.util.progress import format_bytes

CLIENTS, QUEUE, OVERLOAD_SECONDS = 32, 128, 40
# What a user would write: one call for each request, on the framework's threads.
PLAIN_LOOP = """
import sys, ctranslate2, fastapi, sentencepiece, uvicorn
folder, cores, port = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
pieces = sentencepiece.SentencePieceProcessor(model_file=f"{folder}/source.spm")
model = ctranslate2.Translator(folder, compute_type="float32", inter_threads=cores, intra_threads=1)
app = fastapi.FastAPI()
@app.post("/translate")
def translate(body: dict):
    source = pieces.encode("translate English to German: " + body["q"], out_type=str)
    (result,) = model.translate_batch([source], beam_size=4)
    return {"translatedText": pieces.decode(result.hypotheses[0])}
uvicorn.run(app, port=port, log_level="error")
"""


@contextmanager
def serving(command: list[str]) -> Iterator[tuple[int, psutil.Process]]:
    """The port is the command's last argument."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([*command, str(port)], stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                try:
                    asyncio.run(ask(port, "Hello."))
                    break
                except OSError:
                    time.sleep(0.1)
            yield port, psutil.Process(server.pid)
        finally:
            server.kill()


async def ask(port: int, line: str) -> tuple[int, str]:
    body = json.dumps({"q": line, "source": "en", "target": "de"})
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    headers = (
        "Host: localhost\r\nConnection: close\r\nContent-Type: "
        f"application/json\r\nContent-Length: {len(body)}"
    )
    writer.write(f"POST /translate HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode())
    head, _, answer = (await reader.read()).partition(b"\r\n\r\n")
    writer.close()
    return int(head.split()[1]), json.loads(answer).get("translatedText", "")


async def throughput(port: int, lines: list[str]) -> float:
    waiting, began = iter(lines), time.monotonic()

    async def client() -> None:
        for line in waiting:
            await ask(port, line)

    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return len(lines) / (time.monotonic() - began)


async def overload(
    port: int, server: psutil.Process, expected: dict[str, str], rate: float
) -> None:
    """Requests arrive at a fixed rate, whether or not earlier ones were answered."""
    lines, asked, memory, began = list(expected), [], [], time.monotonic()
    for index in range(int(rate * OVERLOAD_SECONDS)):
        await asyncio.sleep(began + index / rate - time.monotonic())
        asked.append((line := lines[index % len(lines)], asyncio.create_task(ask(port, line))))
        if index % int(rate * OVERLOAD_SECONDS / 4) == int(rate * OVERLOAD_SECONDS / 4) - 1:
            memory.append(format_bytes(server.memory_info().rss))
    answers = [(line, *await task) for line, task in asked]
    wrong = sum(status == 200 and text != expected[line] for line, status, text in answers)
    print(
        f"\n{rate:.0f} requests a second for {OVERLOAD_SECONDS} s: "
        f"{dict(Counter(x[1] for x in answers))}"
    )
    print(f"Answers that differ from the file's: {wrong}. Memory by quarter: {', '.join(memory)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=PUBLIC_DATA)
    parser.add_argument("--lines", type=int, default=600)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    name, lines = "google-t5/t5-small", list(read_lines(args.data / "newstest/newstest2013.en.gz"))
    lines = lines[:: len(lines) // args.lines][: args.lines]
    translator = Translator.load(name, langs="en-de")
    began = time.monotonic()
    expected = dict(zip(lines, translator.translate(lines), strict=True))
    in_a_file = len(lines) / (time.monotonic() - began)

    print(f"{machine()}; {name}, beam 4, fp32; a file goes at {in_a_file:.1f} lines/s\n")
    print(
        f"| Server | {CLIENTS} clients, lines/s | Of a file's | One client, median | The library "
        "| Median gap |\n" + "| --- " * 6 + "|"
    )
    with tempfile.TemporaryDirectory() as work:
        subprocess.run(
            [*MTKIT, "export", name, "--to=ctranslate2", f"--out={work}/ct2"],
            capture_output=True,
            check=True,
        )
        servers = {
            "CTranslate2 loop": [
                sys.executable,
                "-c",
                PLAIN_LOOP,
                f"{work}/ct2",
                str(core_count()),
            ],
            "mtkit serve": [*MTKIT, "serve", f"--model={name}", f"--queue={QUEUE}", "--port"],
        }
        for label, command in servers.items():
            with serving(command) as (port, server):
                speed, times = asyncio.run(throughput(port, lines)), []
                for line in lines[:60]:  # in turns, since a machine's speed drifts
                    began = time.monotonic()
                    translator.translate([line])
                    middle = time.monotonic()
                    asyncio.run(ask(port, line))
                    times.append((time.monotonic() - middle, middle - began))
                columns = (*zip(*times, strict=True), [served - own for served, own in times])
                medians = " | ".join(f"{1000 * statistics.median(x):.1f} ms" for x in columns)
                print(
                    f"| {label} | {speed:.1f} | {speed / in_a_file:.0%} | {medians} |", flush=True
                )
                if label == "mtkit serve":
                    asyncio.run(overload(port, server, expected, 10 * speed))


if __name__ == "__main__":
    main()
