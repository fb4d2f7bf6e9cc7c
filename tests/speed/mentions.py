"""How long it takes to read invented notes and find one person in them, for two numbers of notes.

python tests/speed/mentions.py
"""

import random
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import tiny
from documents import narrative, people_of
from vestige.data import write_rows
from worlds import CLINIC

dice, people = random.Random(0), people_of(CLINIC, 5000, 0)
parts = [narrative(each, dice)["text"] + " Temperature 37.2 °C." for each in people]
for count in (25_000, 100_000):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "notes.jsonl")
        write_rows(path, ({"text": " ".join(dice.sample(parts, 6))} for _ in range(count)))
        started = time.process_time()
        data = tiny.data_at({"name": "text", "path": str(path), "forget": {"mentions": [people[0].name]}})
        size, found = path.stat().st_size / 2**20, len(data.rows("forget"))
        print(f"{count:,} notes, {size:.0f} MB: {found} found in {time.process_time() - started:.1f} s")
