"""What a stack may reach, as its settings on the default branch ask."""

from functions.stores.base import Model


class Access(Model):
    pass
