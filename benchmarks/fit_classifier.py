"""Fit the shipped edit classifier from scratch.

    python benchmarks/fit_classifier.py DATA feedback_pipeline/edits/classifier.json.gz

docs/labels.md describes the folder DATA.

Each public set has mostly one kind of edit, so every kind is also planted in every set's text. No set has support
replies, so about 290 changes, 650 greetings, sign-offs and other lines, and 130 comments are model-written and
model-labelled. The translations have ratings but no labels, and fit `severity`.
"""

import argparse
from pathlib import Path

from fitting.fit import fit_shipped

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    fit_shipped(options.data).save(options.output)
    print(f"Wrote {options.output}.")
