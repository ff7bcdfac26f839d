"""The table that ends a reproduction. Usage: report.py RUN PAPER_BLEU"""

import json
import sys
from pathlib import Path


def main(run: Path, published: str) -> None:
    (score,) = json.loads((run / "score.json").read_bytes())
    totals = {}
    for line in (run / "metrics.jsonl").read_bytes().splitlines():
        totals.update(json.loads(line))
    minutes, seconds = divmod(round(totals["seconds"]), 60)
    rows = [
        ("sacreBLEU", f"{score['bleu']:.2f}", score["signature"]),
        ("chrF", f"{score['chrf']:.2f}", score["chrf_signature"]),
        ("BLEU, the paper's kind", f"{score['paper_bleu']:.2f}", score["paper_signature"]),
        ("BLEU in the paper", published, "on newstest2014; compare with the line above only"),
        ("Training time", f"{minutes // 60}:{minutes % 60:02}:{seconds:02}", "with validation"),
        ("Updates", f"{totals['step']:,}", ""),
        ("Tokens", f"{totals['tokens']:,}", "target side, without padding"),
        ("FLOPs", f"{totals['flops']:.2e}", "matrix products, counted"),
    ]
    for label, figure, note in rows:
        print(f"{label:<23} {figure:>14}  {note}".rstrip())


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
