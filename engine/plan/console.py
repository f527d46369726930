"""A scope for trying out expressions against the configuration and its stored state."""

from datetime import UTC, datetime

from engine.addresses import InstanceAddress
from engine.config.inputs import root_value
from engine.config.tree import Config
from engine.eval.functions.table import FunctionContext
from engine.plan.choosing import choosing
from engine.plan.context import Context
from engine.plan.evaluation import Evaluation
from engine.plan.namespace import Scope
from engine.plan.nodes import Node
from engine.plan.pool import ProviderPool
from engine.plan.scheduler import Scheduler, Work
from engine.plan.validate import unknown_variable
from engine.ports.store import StateStore
from engine.state.ledger import read_state
from engine.state.model import State
from engine.values.value import Value


class _Stored(Evaluation):
    """Makes no call to a provider: what is not in state is unknown."""

    tolerant = True
    state: State

    def instance_value(self, address: InstanceAddress) -> Value:
        return self.stored_value(self.state, address)

    def visit_provider(self, node: Node) -> Work[None]:
        yield []

    def visit_resource(self, node: Node) -> Work[None]:
        yield []
        self.expand_resource(node)


@choosing
def console_scope(config: Config, store: StateStore, context: Context) -> Scope:
    supplied = {item.name: item for item in config.inputs}
    variables = {
        name: root_value(it, supplied.get(name)) if name in supplied or it.default else unknown_variable(it)
        for name, it in config.root.variables.items()
    }
    functions = FunctionContext(config.files, datetime.now(UTC), applying=True)
    walk = _Stored(config, context, ProviderPool(context.providers), functions, variables)
    walk.state = read_state(store)
    walk.pool.check_stored(walk.state)
    Scheduler(walk.graph.needs, walk.visit, context, walk.found).run()
    walk.found.raise_errors()
    return Scope(walk.root)
