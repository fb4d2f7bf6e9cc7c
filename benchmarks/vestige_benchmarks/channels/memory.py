"""Asks an agent whose long-term memory is searched first."""

from vestige_benchmarks.channels._agent import AgentChannel


class Memory(AgentChannel):
    order = 130
    condition = "mem"
    store = "memory"
