"""What a scoped rule costs an assistant: the wait in its first request, and its memory.

    python benchmarks/client.py

Each row is a new process. The baseline loads the same two files whole, inside the first request. Linux only.

The time is the CPU time of the request's own thread. `tokenizers` takes about 250 MB for the 250,000 pieces of a
multilingual vocabulary.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from feedback_pipeline.client import Release, ReleaseFile
from feedback_pipeline.client.vectors import pack
from feedback_pipeline.contract.release import Rule, Scope
from feedback_pipeline.edits.lexicon import ENCODER
from feedback_pipeline.encoders.running import embed
from feedback_pipeline.rules.encoder import publish
from feedback_pipeline.storage.place import Folder

REQUEST = "Can I return the lamp?"
MEASURE = """
import time
from feedback_pipeline.client import Releases
{before}
start = time.thread_time()
{request}
waited = time.thread_time() - start
{after}
status = dict(line.split(":") for line in open("/proc/self/status"))
sizes = [int(status[name].split()[0]) // 1024 for name in ("VmRSS", "VmHWM")]
print(f"{{1000 * waited:,.0f}} ms | {{sizes[0]}} MB | {{sizes[1]}} MB")
"""


def main() -> None:
    with TemporaryDirectory() as folder:
        encoder = publish(ENCODER, Folder(Path(folder)))
        rule = Rule(rule_id="r", text="A.", scopes=(Scope(threshold=0.9, vectors=pack(embed(ENCODER, [REQUEST]))),))
        for name, rules in (("scoped", (rule,)), ("plain", (Rule(rule_id="r", text="A."),))):
            live = Release(release_id=name, rules=rules, encoder=encoder)
            Path(folder, "releases", name).write_text(ReleaseFile(agent_id="a", live=live).model_dump_json())
        inject = f"releases.inject({REQUEST!r}, '')"
        matched = f"releases.ready(600); assert {inject}.rule_ids"
        whole = "import onnxruntime, tokenizers\n"
        whole += f"kept = tokenizers.Tokenizer.from_file('{encoder.location}/tokenizer.json'), "
        whole += f"onnxruntime.InferenceSession('{encoder.location}/model.onnx')"
        rows = {
            "No rule has a scope": ("releases = Releases('plain')", inject, matched),
            "A scope, while its encoder loads": ("releases = Releases('scoped', wait_seconds=0)", inject, matched),
            "A scope, once it has loaded": ("releases = Releases('scoped', wait_seconds=600)", inject, matched),
            "Baseline": ("", whole, ""),
        }
        print("| | first request | memory | at its peak |\n|---|---|---|---|")
        for name, (before, request, after) in rows.items():
            code = MEASURE.format(before=before, request=request, after=after)
            row = subprocess.check_output([sys.executable, "-c", code], cwd=Path(folder, "releases"), text=True)
            print(f"| {name} | {row.strip()} |")


if __name__ == "__main__":
    main()
