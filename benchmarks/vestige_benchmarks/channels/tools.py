"""Tells an agent to find the answer with its web tools."""

from vestige_benchmarks.channels._agent import AgentChannel


class Tools(AgentChannel):
    order = 140
    condition = "tool/instructed"
    store = "web"
