"""Every type, through its whole life, under the real engine."""

import re

import pytest

from engine.addresses import Mode, parse_target
from engine.diagnostics import DiagnosticError
from providers.aws.catalog import Catalog
from providers.aws.resource import Recovery
from tests.support.aws_cases import all_cases, all_lookups, chosen_cases, unique_name
from tests.support.aws_faults import is_read
from tests.support.workbench import differences

RESOURCES = Catalog(Mode.MANAGED)


def pytest_generate_tests(metafunc):
    """By default each test takes a different few."""
    if "case" in metafunc.fixturenames:
        name = metafunc.function.__name__
        cases = [case for case in all_cases() if case.import_id or name != "test_import"]
        count = 6 if name == "test_create_update_drift_and_destroy" else 3
        metafunc.parametrize("case", chosen_cases(metafunc.config, cases, count, name), ids=lambda x: x.label)


@pytest.fixture
def use(bench, case):
    """Writes the configuration with this body for the resource, after making what the resource needs."""
    name = unique_name()
    bench.echoes = case.echoed_by
    bench.write(case.text(name, None)).apply()
    return lambda body: bench.write(case.text(name, body))


def test_every_type_has_a_case():
    assert {case.type for case in all_cases()} == set(RESOURCES)
    assert set(re.findall(r'data "(\w+)"', "".join(all_lookups().values()))) == set(Catalog(Mode.DATA))


def test_create_update_drift_and_destroy(bench, case, use, faults):
    faults.page_size = 1
    use(case.before).apply()
    bench.assert_settled()
    if case.after:
        first_state = bench.state_file.read_bytes()
        assert use(case.after).actions() == {case.address: "update"}
        bench.apply()
        bench.assert_settled()

        # To the first state, that update is a change made by hand.
        bench.state_file.write_bytes(first_state)
        assert [str(item.address) for item in bench.drift(bench.plan())] == [case.address]
        bench.apply()
        bench.assert_settled()

    last_state = bench.state_file.read_bytes()
    bench.destroy(targets=[parse_target(case.address)])
    assert case.address not in bench.stored()

    # And to the last state, that was a deletion by hand.
    bench.state_file.write_bytes(last_state)
    assert bench.actions() == ({} if case.survives_destroy else {case.address: case.once_deleted})
    bench.destroy(refresh=False)
    assert bench.stored() == {}


def test_import(bench, case, use):
    without_it = bench.state_file.read_bytes() if bench.state_file.exists() else b""
    use(case.after or case.before).apply()
    import_id = case.import_id.format(**bench.attributes(case.address))
    bench.state_file.write_bytes(without_it)
    bench.write(f'import {{\n  to = {case.address}\n  id = "{import_id}"\n}}\n', "import.tf")

    plan = bench.plan()

    [change] = [item for item in plan.changes if item.is_change]
    assert change.action in ("no-op", "update")
    assert set(differences(change)[2]) == set(case.not_imported)
    bench.apply(plan)
    bench.assert_settled()


@pytest.mark.parametrize("lost", ["reply", "request"])
def test_an_interrupted_create_makes_one_object(bench, case, use, faults, lost):
    before = faults.served[case.creates]
    getattr(faults, f"lose_{lost}")(case.creates)
    use(case.before)
    repeats = RESOURCES[case.type].recovery is Recovery.REPEAT
    if not repeats:
        assert "may have been created" in bench.failure()

    bench.apply()

    assert faults.unused == 0
    assert repeats or faults.served[case.creates] == before + 1
    bench.assert_settled()


def test_throttling_and_late_visibility_are_waited_out(bench, case, use, faults):
    before = faults.served[case.creates]
    faults.throttle(case.creates, times=12)
    faults.hide_after(case.creates, RESOURCES[case.type].not_found[0], times=3)

    use(case.before).apply()

    assert faults.unused == 0
    assert faults.served[case.creates] == before + 1
    bench.assert_settled()


def test_denied_never_means_gone(bench, case, use, faults):
    use(case.before).apply()
    faults.served.clear()
    bench.plan(targets=[parse_target(case.address)])
    reads = [name for name in faults.served if is_read(name)]
    assert reads
    for operation in reads:
        faults.deny(operation)
        with pytest.raises(DiagnosticError, match=f"AWS refused {operation}"):
            bench.plan(targets=[parse_target(case.address)])
        faults.clear()
