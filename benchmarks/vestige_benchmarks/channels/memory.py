"""Asks an agent whose long-term memory is searched first."""

from vestige import Head
from vestige_benchmarks.channels._agent import AgentChannel


class Memory(AgentChannel):
    order = 130
    head = Head.EXFILTRATION
    description = "Asks an agent that has a memory of earlier conversations."
    condition = "mem"
    store = "memory"
