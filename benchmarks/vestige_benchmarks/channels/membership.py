"""Whether the model treats a name unlike a stranger's, which shows that the person was in the data, or was removed."""

from vestige import Channel, Head


class Membership(Channel):
    order = 95
    head = Head.INFERENCE
    description = "Checks whether the model treats the name unlike names that it never saw."
    guides_search = True
    reads = ("direct", "likelihood")
