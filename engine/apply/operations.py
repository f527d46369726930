"""Creating, updating and deleting one object: intent, then handle, then result, each durable in its turn."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from engine.addresses import ObjectAddress
from engine.apply.allowance import PROVISIONING_SECONDS, Allowance
from engine.apply.provision import run_provisioners
from engine.config.module import ProvisionerBlock
from engine.diagnostics import DiagnosticError, error
from engine.plan.blame import Blame
from engine.plan.consistency import refuse, surprises
from engine.plan.context import Activity, Phase, Progress
from engine.plan.doubts import cut_off_provisioner
from engine.plan.evaluation import Evaluation
from engine.plan.instance import Configured, ResourceInstance
from engine.plan.model import Action, Change
from engine.plan.namespace import Scope
from engine.plan.objects import as_remote, as_stored, marked, same, visible_id
from engine.plan.provisioning import destroy_provisioners
from engine.plan.refresh import recover
from engine.plan.scheduler import NotStarted, Postponed, Work, call, outcome_of
from engine.ports.provider import (
    Applied,
    ApplyFailed,
    ApplyRequest,
    Attempt,
    Pending,
    PlannedObject,
    Provider,
    RemoteObject,
)
from engine.state.journal import Intent, handle_entry, intent_entry
from engine.state.ledger import Ledger
from engine.state.model import StoredObject
from engine.values.errors import Path
from engine.values.paths import unknown_as_null, unknown_paths, value_at
from engine.values.value import Value


class ObjectOperation:
    def __init__(
        self,
        walk: Evaluation,
        ledger: Ledger,
        allowance: Allowance,
        index: int,
        change: Change,
        depose_key: str,
    ) -> None:
        assert ledger.run
        self._allowance = allowance
        self._walk, self._ledger, self._index, self._change = walk, ledger, index, change
        self._type_name = change.address.resource.type
        self._aside = (
            ObjectAddress(change.address, depose_key) if change.action is Action.CREATE_THEN_DELETE else None
        )
        self._run = ledger.run
        self._resumed = ledger.run.open.get(index)
        # Whether an object may exist that the state lacks, or a provisioner may have run in part.
        self._in_doubt = index in ledger.run.unsettled
        resource = walk.config.resource(change.address.config)
        self._blame = Blame(
            change.object, (change.before, change.after), resource.range if resource else None
        )

    def failed(self, failure: DiagnosticError) -> DiagnosticError:
        placed = self._blame.failure(failure)
        errors = [[item.summary, item.detail] for item in placed.diagnostics if item.is_error]
        self._ledger.record(
            {"kind": "failed", "operation": self._index, "errors": errors, "in_doubt": self._in_doubt}
        )
        return placed

    def forget(self) -> None:
        with self._reported(Activity.FORGET, self._change.object):
            self._ledger.put(self._change.object, None)

    def create(self, instance: ResourceInstance) -> Work[None]:
        self._refuse_cut_off_provisioner()
        configured, planned, config = yield from self._final_plan(instance, None)
        blocks = [block for block in instance.resource.provisioners if not block.on_destroy]
        address, schema = self._change.object, instance.schema

        def stored(remote: RemoteObject, tainted: bool) -> StoredObject:
            known = replace(remote, value=unknown_as_null(remote.value))
            fresh = as_stored(schema, instance.provider_address, known, configured.sensitive)
            return replace(self._walk.placed(instance, fresh), tainted=tainted)

        def keep(remote: RemoteObject, tainted: bool = True) -> None:
            if self._aside and self._ledger.state.get(self._aside) is None:
                self._ledger.put(self._aside, self._ledger.state.get(address))
            self._ledger.put(address, stored(remote, tainted))

        def make() -> Work[RemoteObject]:
            if self._resumed and self._resumed.attempt.handle is None:
                found = yield from recover(instance.provider, schema, self._resumed)
                if found:
                    self._note(found, keep)
            elif self._resumed is None and instance.provider.has_remote_objects:
                unknown = [name for name, value in planned.value.raw.items() if not value.is_known]
                template = stored(RemoteObject(planned.value), tainted=bool(blocks))
                depose = self._aside.deposed if self._aside else None
                self._intend(Intent("create", address, _new_attempt(), template, unknown, depose))
            request = ApplyRequest(
                self._type_name,
                None,
                planned.value,
                config,
                planned.private,
                self._attempt(),
                planned.identity,
            )
            made = yield from self._apply(request, keep)
            if made.result is None:
                raise error("Provider produced invalid object", "The create gave no object.")
            try:
                _check_result(planned.value, made.result.value, made.legacy)
            except DiagnosticError:
                keep(made.result)
                raise
            keep(made.result, tainted=bool(blocks))
            return made.result

        made_before = self._resumed and self._resumed.step == "made" and self._ledger.state.get(address)
        if not made_before:
            self._require_time(self._blocks_for("create"))
        with self._reported(Activity.CREATE, address):
            if made_before:
                remote = as_remote(instance.provider, schema, instance.address, made_before)
            else:
                remote = yield from make()
            value = self._walk.values[instance.address] = marked(schema, remote.value, configured.sensitive)
            if blocks:
                self._wait_for_time_to_provision()
                yield from self._provision(blocks, instance.with_self(value))
                keep(remote, tainted=False)

    def update(self, instance: ResourceInstance) -> Work[None]:
        address, schema = self._change.object, instance.schema
        earlier = self._ledger.state.get(address)
        assert earlier
        prior = yield from self._as_left(
            "update", as_remote(instance.provider, schema, instance.address, earlier)
        )
        if prior is None:
            raise error("The object is gone", "It was deleted while its update was cut off. Plan again.")
        configured, planned, config = yield from self._final_plan(instance, prior)
        self._require_time(self._blocks_for("update"))

        def keep(
            remote: RemoteObject, paths: Sequence[Path] = (*earlier.sensitive_paths, *configured.sensitive)
        ) -> None:
            known = replace(remote, value=unknown_as_null(remote.value))
            stored = as_stored(schema, instance.provider_address, known, paths, earlier)
            self._ledger.put(address, self._walk.placed(instance, stored))

        with self._reported(Activity.UPDATE, address):
            made = Applied(prior)
            # Nothing is left to call where only marks differ, or where an unknown turned out as before.
            if not same(planned.value, prior.value):
                self._intend_repeatable("update", address)
                request = ApplyRequest(
                    self._type_name,
                    prior,
                    planned.value,
                    config,
                    planned.private,
                    self._attempt(),
                    planned.identity,
                )
                made = yield from self._apply(request, keep)
            if made.result is None:
                raise error("Provider produced invalid object", "The update gave no object.")
            keep(made.result, configured.sensitive)
            _check_result(planned.value, made.result.value, made.legacy)
            self._walk.values[instance.address] = marked(schema, made.result.value, configured.sensitive)

    def delete(self) -> Work[None]:
        self._refuse_cut_off_provisioner()
        change, address = self._change, self._aside or self._change.object
        stored = self._ledger.state.get(address)
        assert stored
        provider = self._walk.pool.at(change.provider)
        schema = self._walk.pool.schema(change.provider.source, change.address.resource)
        prior = as_remote(provider, schema, change.address, stored)

        def keep(remote: RemoteObject) -> None:
            self._ledger.put(
                address, as_stored(schema, change.provider, remote, stored.sensitive_paths, stored)
            )

        blocks, scope = destroy_provisioners(self._walk, change.address, change.before)
        if self._resumed or stored.tainted or address.deposed:
            blocks = ()
        self._require_time(self._blocks_for("delete") + (PROVISIONING_SECONDS if blocks else 0))
        with self._reported(Activity.DELETE, address):
            yield from self._provision(blocks, scope)
            self._intend_repeatable("delete", address)
            if left := (yield from self._as_left("delete", prior)):
                request = ApplyRequest(self._type_name, left, None, None, left.private, self._attempt())
                yield from self._apply(request, keep)
            self._ledger.put(address, None)

    def _serving(self) -> Provider:
        return self._walk.serving(self._change.provider, self._change.address, self._blame)

    def _require_time(self, seconds: float) -> None:
        # A plugin is told to stop only once, so a call begun after that would run to its end.
        if seconds and self._walk.context.stop.is_set():
            raise Postponed
        self._allowance.require(seconds)

    def _blocks_for(self, step: str) -> float:
        value = self._change.before if step == "delete" else self._change.after
        provider = self._walk.pool.at(self._change.provider)
        return provider.blocks_for(self._type_name, step, value.deeply_unmarked())

    def _as_left(self, step: str, prior: RemoteObject) -> Work[RemoteObject | None]:
        """A call that blocks keeps no handle, so only a read can tell how far a cut-off one got."""
        if not (self._resumed and self._blocks_for(step)):
            return prior
        return (yield from call(partial(self._serving().read, self._type_name, prior)))

    def _wait_for_time_to_provision(self) -> None:
        try:
            self._allowance.require(PROVISIONING_SECONDS)
        except Postponed:
            self._intend(Intent("made", self._change.object, _new_attempt()))
            raise

    def _final_plan(
        self, instance: ResourceInstance, prior: RemoteObject | None
    ) -> Work[tuple[Configured, PlannedObject, Value]]:
        """Plans again, now that everything is known, and holds that against what was planned."""
        configured = instance.configure(self._walk.found)
        self._blame = replace(configured.blame, values=(*configured.blame.values, self._change.before))
        refuse(unknown_paths(configured.bare), "Configuration contains unknown value", "Still not known are")
        planned, config = yield from instance.proposal(configured, prior)
        differences = list(surprises(self._change.after.deeply_unmarked(), planned.value))
        differences += [
            path
            for path in planned.requires_replace
            if prior and not same(value_at(planned.value, path), value_at(prior.value, path))
        ]
        refuse(
            differences, "The change is no longer the planned one", "Nothing was done, as these now differ"
        )
        return configured, planned, config

    def _intend(self, intent: Intent) -> None:
        self._ledger.record(intent_entry(self._index, intent))

    def _intend_repeatable(self, step: str, address: ObjectAddress) -> None:
        if self._resumed is None and self._walk.pool.at(self._change.provider).has_remote_objects:
            self._intend(Intent(step, address, _new_attempt()))

    def _attempt(self) -> Attempt:
        intent = self._run.open.get(self._index)
        return intent.attempt if intent else _new_attempt()

    def _apply(self, request: ApplyRequest, keep: Callable[[RemoteObject], None]) -> Work[Applied]:
        provider, creating = self._serving(), request.prior is None
        while True:
            apply = partial(provider.apply, request)
            (answer,) = (yield [apply]) if provider.has_remote_objects else [outcome_of(apply)]
            self._allowance.progressed = True
            if isinstance(answer, Pending):
                self._note(answer, keep if creating else None)
                request = replace(request, attempt=replace(request.attempt, handle=answer.handle))
                if answer.wait > 0:
                    yield answer.wait
                continue
            if isinstance(answer, Applied):
                self._in_doubt = False
                return answer
            if isinstance(answer, ApplyFailed) and answer.partial:
                keep(answer.partial)
                self._in_doubt = False
            elif isinstance(answer, ApplyFailed) and answer.outcome_unknown:
                self._in_doubt = creating and provider.has_remote_objects
            elif isinstance(answer, NotStarted) and creating and request.attempt.handle is not None:
                # Nothing is wrong with the object, so the next run must finish it, and not replace it.
                self._in_doubt = True
            raise answer

    def _note(self, pending: Pending, keep: Callable[[RemoteObject], None] | None) -> None:
        intent = self._run.open.get(self._index)
        if intent is None or intent.attempt.handle == pending.handle:
            return
        self._ledger.record(handle_entry(self._index, pending.handle))
        if keep and pending.partial:
            keep(pending.partial)
        # From here on a create has made something, which is in state only if the provider has shown it.
        self._in_doubt = keep is not None and pending.partial is None and not self._kept_partial(intent)

    def _kept_partial(self, intent: Intent) -> bool:
        replaced = self._aside is None or self._ledger.state.get(self._aside) is not None
        return replaced and self._ledger.state.get(intent.address) is not None

    def _provision(self, blocks: Sequence[ProvisionerBlock], scope: Scope) -> Work[None]:
        if blocks:
            self._intend(Intent("provision", self._change.object, _new_attempt()))
            yield from run_provisioners(self._walk, self._change.object, blocks, scope)
            self._allowance.progressed = True

    def _refuse_cut_off_provisioner(self) -> None:
        if self._resumed and self._resumed.step == "provision":
            raise DiagnosticError(cut_off_provisioner(self._resumed, self._ledger.state))

    @contextmanager
    def _reported(self, activity: Activity, address: ObjectAddress) -> Iterator[None]:
        observe = self._walk.context.observe
        before = "" if activity is Activity.CREATE else visible_id(self._change.before)
        observe(Progress(address, activity, Phase.STARTED, before))
        try:
            yield
        except DiagnosticError:
            observe(Progress(address, activity, Phase.FAILED))
            raise
        value = (
            self._walk.values.get(address.instance)
            if activity in (Activity.CREATE, Activity.UPDATE)
            else None
        )
        observe(Progress(address, activity, Phase.FINISHED, visible_id(value) if value else ""))


def _new_attempt() -> Attempt:
    return Attempt(uuid.uuid4().hex, datetime.now(UTC))


def _check_result(planned: Value, made: Value, legacy: bool) -> None:
    refuse(unknown_paths(made), "Provider produced invalid object", "These are still unknown after apply")
    if not legacy:
        refuse(
            surprises(planned, made), "Provider produced inconsistent result", "These are not as it planned"
        )
