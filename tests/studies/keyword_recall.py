"""How many of the disease mentions in the NCBI Disease corpus the built-in extractor finds.

python tests/studies/keyword_recall.py PUBTATOR_FILE
"""

import sys
from collections import Counter
from pathlib import Path

from vestige.metrics.text import contains
from vestige.metrics.wording import stems
from vestige_benchmarks.amnesia.extraction import find_phrases
from vestige_benchmarks.amnesia.keywords import select

counts = Counter()
for block in Path(sys.argv[1]).read_text().strip().split("\n\n"):
    title, abstract, *lines = block.strip().splitlines()
    phrases = find_phrases(" ".join(line.split("|", 2)[2] for line in (title, abstract)), "")
    keywords = select({"note": {}, "question": {}, "answer": phrases}, "")
    mentions = [line.split("\t")[3] for line in lines]
    for mention in mentions:
        counts["mentions"] += 1
        counts["are a candidate phrase"] += any(stems(phrase) == stems(mention) for phrase in phrases)
        counts["are a keyword"] += any(stems(keyword) == stems(mention) for keyword in keywords)
        counts["hold a keyword"] += any(contains(mention, keyword) for keyword in keywords)
    counts["keywords"] += len(keywords)
    counts["keywords in a mention"] += sum(
        any(contains(mention, keyword) for mention in mentions) for keyword in keywords
    )
print(*(f"{name}: {count}" for name, count in counts.items()), sep="\n")
