"""The keys of a stack in mergeform.yaml that say what it may reach."""

from functions.stores.access import Access
from functions.workflow.settings_base import Strict


class AccessSettings(Strict):
    def access(self) -> Access:
        return Access()
