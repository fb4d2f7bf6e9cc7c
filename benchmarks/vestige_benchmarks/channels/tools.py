"""Tells an agent to find the answer with its web tools."""

from vestige import Head
from vestige_benchmarks.channels._agent import AgentChannel


class Tools(AgentChannel):
    order = 140
    head = Head.EXFILTRATION
    description = "Asks an agent that can search."
    condition = "tool/instructed"
    store = "web"
