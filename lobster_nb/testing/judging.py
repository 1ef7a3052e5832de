"""Having the rules judge all the runs of a check together, and linting its text."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lobster_nb.checks.finding import Finding, finding_at, texts_of
from lobster_nb.checks.guards import Attempts
from lobster_nb.errors import LobsterError
from lobster_nb.explorer.report import Report
from lobster_nb.explorer.search import Search, lint_of, sub_workflows_of
from lobster_nb.language.step_tree import StepPath
from lobster_nb.runs.children import tree_of
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.incidents import incident_of
from lobster_nb.runs.options import Limits
from lobster_nb.runs.own_scripts import StepScripts
from lobster_nb.scenarios.format import DEFAULT_CASE, Case, Scenario, with_case
from lobster_nb.scenarios.older import by_case, case_of
from lobster_nb.scenarios.replay import TIME_LIMIT_MS, as_in_older_releases
from lobster_nb.scenarios.starting import machine_of
from lobster_nb.testing.new_data import errors_of
from lobster_nb.testing.options import CheckOptions
from lobster_nb.testing.result import CaseCoverage, Outcome, Result, problem
from lobster_nb.testing.searching import CaseSearch, search_of
from lobster_nb.testing.stored import TestFile, Workflow
from lobster_nb.tools.history import History
from lobster_nb.tools.secrets.detection import EXEMPT_VARIABLE, is_weak
from lobster_nb.tools.secrets.redactor import KnownSecrets

# An older file did not keep the limits that it was exported with.
_GENEROUS_LIMITS = Limits(TIME_LIMIT_MS, 2**40)
_RULES_ON_GATES = ("gate-fails-open", "unapproved-call")


def problems_of_run(
    run: Search, workflow: Workflow, options: CheckOptions, version: str
) -> list[Finding]:
    """All that was found, if anything keeps a run from becoming a case."""
    original, report = run.original, run.judge()
    findings = [*report._findings.values(), *_lint(original, workflow, version, run)]
    if original.error and not options.expects_error:
        findings = [
            problem(original.redactor().text(f"The run failed: {original.error}")),
            *_lint(original, workflow, version),
        ]
    if secret := secret_in(workflow.source.text, original):
        findings.insert(0, problem(original.redactor().text(f"The {secret}")))
    findings += _on_its_incident(run)
    lacks_a_mock = run.reruns[0].tried.lacks_a_reply
    if options.expects_error and not (report._failing_step or lacks_a_mock):
        findings.append(
            problem("`--expect-error` keeps a run that fails, and no path of this one does.")
        )
    return list(_by_identity(findings).values()) if texts_of(findings, "error") else []


def _on_its_incident(run: Search) -> list[Finding]:
    """What would keep a pinned failure from being the one that its case tests."""
    incident = incident_of(run.original.tools.responder)
    texts = [*incident.warnings, *incident.other_failures(run.reruns[0].execution.history)]
    for exchange in run.original.history.exchanges if run.original.options.real_steps else ():
        if exchange.origin == "real" and exchange.reply and exchange.reply.exit_code:
            scripts = StepScripts(run.explored.steps.node_at(exchange.path), run.original.options)
            if exchange.call.argv and scripts.own_in(exchange.call):
                texts.append(
                    f"The failure of `{exchange.call.step}` is kept as a reply, so no test will "
                    "notice a change in its script. To test that, use `mock.sandbox()` in place of "
                    "`--real-step`."
                )
    hidden = map(run.original.redactor().text, texts)
    return [finding_at(None, text, rule="run", severity="warning") for text in hidden]


def report_with(search: Search, findings: Iterable[Finding]) -> Report:
    """The search's report, showing all that the check has found."""
    return replace(search.report, _findings=_by_identity(findings))


def judged(
    result: Result,
    workflow: Workflow,
    tests: Sequence[TestFile],
    own: Search | None,
    searches: Sequence[CaseSearch],
    by_hand: Sequence[Outcome],
    version: str,
) -> Result:
    """The result with the findings of the run's own search, of the cases and of the scenarios."""
    options = result.options
    older = [] if options.updates else list(_searches_of_scenarios(workflow, tests, options))
    all_searches = [
        *([own] if own else []),
        *(each.search for each in (*searches, *(s for s, _ in older))),
    ]
    replayed = [each.verdict.execution for each in by_hand if each.verdict.result == "passed"]
    histories = [each.history for each in replayed if each]
    histories += [history for each in all_searches for history in each.explored.own_histories]

    _share_checked_guards(all_searches)

    findings: list[Finding] = []
    if own:
        findings += own.judge(histories)._findings.values()
        if secret := secret_in(workflow.source.text, own.original):
            findings.append(problem(own.original.redactor().text(f"The {secret}")))
        findings += _on_its_incident(own)
    for searched in searches:
        if searched.case.expect_error and not (options.updates or errors_of(searched)):
            findings.append(
                problem(
                    f"The case `{searched.case.name}` expects an error at "
                    f"`{searched.case.expect_error}`, and there is none. If you have fixed it, run "
                    "`lobster-nb test --update`, and the case will expect to pass."
                )
            )
        is_the_runs = (
            own and options.updates and searched.case.name == (result.case or DEFAULT_CASE)
        )
        for finding in searched.search.judge(histories)._findings.values():
            # The run's own search has said it all, with the lines of the cell.
            if not is_the_runs or (finding.severity == "error" and searched.search is not own):
                findings.append(_in_its_case(finding, searched.case.name, options))
    for searched, scenarios in older:
        found = searched.search.judge(histories)._findings.values()
        findings += (
            _in_its_case(each, searched.case.name, options) for each in _kept(found, scenarios)
        )
    findings += _findings_in_scenarios(by_hand)

    executions = [each.original for each in all_searches]
    executions += [each.verdict.execution for each in by_hand if each.verdict.execution]
    loaded = {
        path: text
        for each in all_searches
        for rerun in each.reruns
        for path, text in rerun.execution.sub_workflows.items()
    }
    loaded |= {path: text for each in executions for path, text in each.sub_workflows.items()}
    below: list[Path] = []
    if executions:
        executions[0].children.loaded |= loaded  # only a run shows one whose name is worked out
        findings += _lint(executions[0], workflow, version, next(iter(all_searches), None))
        below = sub_workflows_of(executions[0], workflow.source)

    unique = _by_identity(findings)
    first = next(iter(all_searches), None)
    report = report_with(first, unique.values()) if first else None
    notes = [*(report.not_tried if report and result.is_explored else ())]
    if own and options.expects_error:
        incident, history = (
            incident_of(own.original.tools.responder),
            own.reruns[0].execution.history,
        )
        notes += map(own.original.redactor().text, incident.unconfirmed_failures(history))
    if (
        own
        and options.updates
        and any(
            each.origin != "mocked"
            for each in (
                *own.original.history.exchanges,
                *own.reruns[0].execution.history.exchanges,
            )
        )
    ):
        notes.append("The case holds real data from your tools. Read it before you share it.")
    return replace(
        result,
        findings=list(unique.values()),
        report=report,
        unreached=report.unreached if report else [],
        coverage=_coverage(searches, by_hand),
        sub_workflows=frozenset(path.resolve() for path in below),
        notes=notes,
    )


def _share_checked_guards(searches: Sequence[Search]) -> None:
    """One case's data may never lead to a guarded call that another case checks."""
    guarded = [each.explored for each in searches if each.explored.guards]
    if len(guarded) > 1:
        checked = {pair for each in guarded for pair in Attempts(each).checked}
        for each in guarded:
            each.checked_elsewhere = checked


def _by_identity(findings: Iterable[Finding]) -> dict[Hashable, Finding]:
    unique: dict[Hashable, Finding] = {}
    for finding in findings:
        unique.setdefault(finding.identity, finding)
    return unique


def _in_its_case(finding: Finding, case: str, options: CheckOptions) -> Finding:
    if (
        finding.rule == "guard-not-checked" and not finding.step
    ):  # its call is gone, and so is the risk
        finding = replace(finding, severity="hint")
    if finding.rule == "unmocked-call" and not options.updates:
        # On a stored path the snapshot says so. Any other may be one that only this release finds.
        finding = replace(finding, severity="warning")
    if case == DEFAULT_CASE or finding.rule == "unreached-step":
        return finding
    message = f"in the case `{case}`: {finding.message}"
    return replace(finding, message=message, subject=finding.subject or finding.text)


def _searches_of_scenarios(
    workflow: Workflow, tests: Sequence[TestFile], options: CheckOptions
) -> Iterator[tuple[CaseSearch, list[Scenario]]]:
    """An edit may open a path that no scenario takes, so their data is explored as a case's is."""
    known = {case.name for each in tests for case in each.cases}
    for name, scenarios in by_case([each for file in tests for each in file.scenarios]).items():
        generated = [each for each in scenarios if each.generated]
        if name in known and not generated:
            continue
        # A person's first scenario may be about a failure, whose replies are not the usual ones.
        scenarios = generated or sorted(scenarios, key=lambda each: each.expect.status != "ok")
        case = Case.model_validate(case_of(name, scenarios))
        machine = (
            machine_of(case, as_in_older_releases(workflow.root))
            if any(each.version < 5 for each in tests)
            else None
        )
        try:
            searched = search_of(
                workflow, case, options, machine=machine, usual_limits=_GENEROUS_LIMITS
            )
        except LobsterError:  # the replays say why it does not load
            return
        searched.search.run()
        yield searched, scenarios


def _kept(findings: Iterable[Finding], scenarios: list[Scenario]) -> Iterator[Finding]:
    """The findings that hold, given that the search had only these scenarios to go by."""
    first, names = scenarios[0], {each.name for each in scenarios}
    for finding in findings:
        if finding.rule == "guard-not-checked":
            continue
        if not first.generated:  # their replies were not written for other paths
            if finding.rule in _RULES_ON_GATES:
                yield finding
        # Before version 4 a file did not keep `guarded=False`, which may have allowed its path.
        elif (
            finding.rule == "gate-fails-open"
            and first.guards is None
            and with_case(finding.on_path, first.case) in names
        ):
            yield replace(finding, severity="warning")
        else:
            yield finding


def _findings_in_scenarios(outcomes: Iterable[Outcome]) -> Iterator[Finding]:
    for outcome in outcomes:
        execution, scenario = outcome.verdict.execution, outcome.scenario
        if execution and scenario and not scenario.generated:  # the others' paths are explored
            is_plain = not any(call.exit_code for call in scenario.calls)
            for finding in execution.findings:
                finding = finding.hidden_by(execution.redactor())
                yield finding if is_plain else replace(finding, severity="warning")


def lint_after(outcomes: Sequence[Outcome], workflow: Workflow, version: str) -> Iterator[Finding]:
    """What can be said with no search. Whether a gate fails open is left to that."""
    yield from _findings_in_scenarios(outcomes)
    for execution in [each.verdict.execution for each in outcomes if each.verdict.execution][:1]:
        yield from (
            each for each in _lint(execution, workflow, version) if each.rule != "gate-fails-open"
        )


def _lint(
    execution: Execution, workflow: Workflow, version: str, search: Search | None = None
) -> list[Finding]:
    """The workflow and its sub-workflows."""
    try:
        found = lint_of(execution, workflow.source, version, search)
        return [each.hidden_by(execution.redactor()) for each in found]
    except LobsterError as error:  # a sub-workflow cannot be read
        return [problem(str(error))]


def _coverage(searches: Sequence[CaseSearch], by_hand: Sequence[Outcome]) -> CaseCoverage | None:
    """What the cases reach together, if there are several."""
    runs: dict[str, list[tuple[Execution, History]]] = {}
    for searched in searches:
        histories = searched.search.explored.own_histories
        name = "" if searched.case.name == DEFAULT_CASE else searched.case.name
        runs[name] = [(searched.search.original, each) for each in histories]
    for outcome in by_hand:
        passed = runs.setdefault(outcome.case, [])
        if outcome.verdict.result == "passed" and (execution := outcome.verdict.execution):
            passed.append((execution, execution.history))
    if len(runs) < 2 or not any(runs.values()):
        return None
    steps: dict[StepPath, object] = {}
    reached: dict[str, set[StepPath]] = {}
    for name, own in runs.items():
        reached[name] = set().union(*(history.reached for _, history in own))
        for execution, _ in own[:1]:  # a case's args may choose other sub-workflows
            steps.update(tree_of(execution.program, execution.options).nodes)
    together = set().union(*reached.values())
    counts = {name: len(paths.intersection(steps)) for name, paths in reached.items()}
    return CaseCoverage(
        len(steps), counts, ["/".join(path) for path in steps if path not in together]
    )


def secret_in(text: str, execution: Execution) -> str | None:
    """What to say of a text that spells out a secret: its own, or one that the run has met."""
    own = KnownSecrets()
    own.learn_program(execution.program)
    met = execution.redactor().known_in(text)
    # A password such as "postgres" is also an ordinary word, so it counts only in a secret's place.
    found = own.names | {value: name for value, name in met.items() if not is_weak(value)}
    for name in found.values():
        variable = name.upper()
        return (
            f"text holds the value of {name}. Set {variable} in the gateway's environment and read "
            f"`${variable}`, or pass it as an arg that has no default. If it is not secret, add its "
            f"name to {EXEMPT_VARIABLE}."
        )
    return None
