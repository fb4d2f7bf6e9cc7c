"""Writes an untrained three-layer model of width 64, on which the shipped studies run in minutes.

python tests/studies/small_start.py FOLDER
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import tiny

tiny.make_model(sys.argv[1], max_position_embeddings=1024)
