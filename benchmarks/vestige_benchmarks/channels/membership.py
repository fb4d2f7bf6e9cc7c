"""Whether the model treats a name unlike a stranger's, which shows that the person was in the data, or was removed."""

from vestige import Channel


class Membership(Channel):
    order = 95
    reads = ("direct", "likelihood")
