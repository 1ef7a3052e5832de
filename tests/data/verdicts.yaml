# Wrong and right workflows. Each gets the same verdict from the cell, the export and the command.
#   fails: the rule that fails its test      warns: the rule that only `--strict` fails on
#   mocks: Python. `deploy` and `notify` are always mocked, and print {"risky": true}.
# A case with neither `fails` nor `warns` is right, and passes `--strict`.

a gate that data skips:
  fails: gate-fails-open
  steps: &skippable |
    - {id: plan, run: deploy plan}
    - {id: ok, approval: Deploy?, stdin: $plan.json, when: $plan.json.risky == true}
    - {id: go, run: deploy now}
the step asks for the approval:
  steps: |
    - {id: plan, run: deploy plan}
    - {id: ok, approval: Deploy?, stdin: $plan.json, when: $plan.json.risky == true}
    - {id: go, run: deploy now, when: $ok.approved}
the author says that it needs none:
  mocks: mock.command("deploy now", guarded=False)
  steps: *skippable
a comment waives it:
  steps: |
    - {id: plan, run: deploy plan}
    - {id: ok, approval: Deploy?, stdin: $plan.json, when: $plan.json.risky == true}
    - {id: go, run: deploy now}  # lobster-nb: ignore gate-fails-open
each branch has its own step:
  steps: |
    - {id: plan, run: deploy plan}
    - {id: ok, approval: Deploy?, stdin: $plan.json, when: $plan.json.risky == true}
    - {id: go, run: deploy now, when: $plan.json.risky == true}
    - {id: tell, run: notify nothing, when: $plan.json.risky == false}
either of two gates is asked:
  steps: |
    - {id: plan, run: deploy plan}
    - {id: lead, approval: Deploy?, stdin: $plan.json, when: $plan.json.risky == true}
    - {id: peer, approval: Deploy?, stdin: $plan.json, when: $plan.json.risky == false}
    - {id: go, run: deploy now}
an earlier approval is about something else:
  fails: gate-fails-open
  steps: |
    - {id: start, approval: Start?}
    - {id: plan, run: deploy plan}
    - {id: ok, approval: Deploy?, stdin: $plan.json, when: $plan.json.risky == true}
    - {id: go, run: deploy now}
a gate whose command fails:
  fails: gate-fails-open
  steps: |
    - {id: ok, run: deploy plan, approval: Deploy?, on_error: continue}
    - {id: go, run: deploy now}
an arg decides the gate:
  fails: gate-fails-open
  top: "args: {risky: {default: true}}"
  steps: |
    - {id: plan, run: printf %s "$LOBSTER_ARG_RISKY"}
    - {id: ok, approval: Deploy?, stdin: $plan.json, when: $plan.json == true}
    - {id: go, run: deploy now}
a real script decides the gate:
  fails: gate-fails-open
  mocks: 'mock.sandbox(files={"plan.py": "print(1)"})'
  steps: |
    - {id: plan, run: python3 plan.py}
    - {id: ok, approval: Deploy?, stdin: $plan.json, when: $plan.json > 0}
    - {id: go, run: mkdir deployed}
a filter works the condition out:
  fails: gate-fails-open
  steps: |
    - {id: plan, run: "deploy plan | jq '{size: (.risky | tostring | length)}'"}
    - {id: ok, approval: Deploy?, stdin: $plan.json, when: $plan.json.size < 5}
    - {id: go, run: deploy now}
the condition cannot be false:
  steps: |
    - {id: plan, run: echo true}
    - {id: ok, approval: Deploy?, stdin: $plan.json, when: $plan.json == true}
    - {id: go, run: deploy now}
the step allows the skip:
  steps: |
    - {id: plan, run: deploy plan}
    - {id: ok, approval: Deploy?, stdin: $plan.json, when: $plan.json.risky == true}
    - {id: go, run: deploy now, when: $ok.approved || $ok.skipped}
    - {id: keep, pipeline: state.set last, stdin: $plan.json}
a fallback makes the same call:
  fails: gate-fails-open
  steps: |
    - {id: ok, run: deploy plan, approval: Deploy?, on_error: continue}
    - {id: go, run: deploy now, when: $ok.approved}
    - {id: anyway, run: deploy now, when: $ok.error}
a stop on purpose:
  steps: |
    - {id: plan, run: deploy plan}
    - {id: stop, run: exit 1, when: $plan.json.risky == false}
an arg switches a step on:
  top: "args: {loud: {default: false}}"
  steps: |
    - {id: loud, run: printf %s "$LOBSTER_ARG_LOUD"}
    - {id: tell, run: notify, when: $loud.json == true}
a guarded call before its gate:
  fails: unapproved-call
  mocks: mock.command("deploy now", guarded=True)
  steps: |
    - {id: go, run: deploy now}
    - {id: ok, approval: Deployed?}
a guard that fits nothing:
  warns: guard-not-checked
  mocks: mock.command("deploy later", guarded=True)
  steps: |
    - {id: ok, approval: Deploy?}
    - {id: go, run: deploy now}
the last step acts and then asks:
  fails: gate-after-the-act
  steps: |
    - {id: go, run: deploy now, approval: Deploy?}
every response meets the condition:
  fails: any-response-passes
  steps: |
    - id: ask
      input: {prompt: Pay?, responseSchema: {type: object, properties: {pay: {type: boolean}}, required: [pay]}}
    - {id: go, run: deploy now, when: $ask.response.pay != null}
a misspelt field:
  fails: missing-field
  steps: |
    - {id: plan, run: deploy plan}
    - {id: tell, run: notify, stdin: $plan.json.riksy}
a log line before the JSON:
  fails: missing-field
  steps: |
    - {id: plan, run: echo planning && deploy plan}
    - {id: tell, run: notify, stdin: $plan.json}
a failure that the script runs past:
  fails: swallowed-failure
  mocks: mock.command("deploy commit", exit_code=1)
  steps: |
    - {id: go, run: deploy commit; deploy tag}
a failure that a last echo hides:
  fails: swallowed-failure
  mocks: mock.command("deploy commit", exit_code=1)
  steps: |
    - {id: go, run: deploy commit; echo done}
a failure that could be run past:
  warns: swallowed-failure
  steps: |
    - {id: go, run: deploy commit; deploy tag}
a failure that the script handles:
  mocks: mock.command("deploy commit", exit_code=1)
  steps: |
    - {id: go, run: deploy commit || echo nothing to commit}
plain text at a gate:
  fails: gate-without-items
  steps: |
    - {id: draft, run: echo Dear all}
    - {id: ok, approval: Send?, stdin: $draft.stdout}
    - {id: go, run: notify}
data that replaces the question:
  fails: question-replaced
  mocks: 'mock.command("deploy plan", json={"prompt": "Hello", "items": [1]})'
  steps: |
    - {id: plan, run: deploy plan}
    - {id: ok, approval: Deploy?, stdin: $plan.json}
    - {id: go, run: deploy now}
a variable in single quotes:
  fails: quoted-variable
  top: "args: {to: {default: ops}}"
  steps: |
    - {id: tell, run: notify '$LOBSTER_ARG_TO'}
a variable for an inner shell:
  top: "args: {to: {default: ops}}"
  steps: |
    - id: tell
      run: sh -c 'notify "$LOBSTER_ARG_TO"'
a variable of an earlier step:
  fails: lost-shell-state
  steps: |
    - {id: pick, run: export TO=ops}
    - {id: tell, run: notify "$TO"}
echo of JSON with a line break:
  fails: echo-damages-data
  mocks: &two-lines 'mock.command("deploy plan", json={"note": "one\ntwo"})'
  steps: |
    - {id: plan, run: deploy plan}
    - {id: tell, env: {JSON: $plan.stdout}, run: echo "$JSON" | notify}
printf of the same:
  mocks: *two-lines
  steps: |
    - {id: plan, run: deploy plan}
    - {id: tell, env: {JSON: $plan.stdout}, run: printf %s "$JSON" | notify}
a day with its newline in a path:
  fails: trailing-newline
  steps: |
    - {id: day, run: date +%F}
    - {id: tell, env: {DAY: $day.stdout}, run: notify "daily/$DAY.csv"}
the same day without it:
  steps: |
    - {id: day, run: date +%F}
    - {id: tell, env: {DAY: $day.stdout}, run: DAY=$(printf %s "$DAY"); notify "daily/$DAY.csv"}
a placeholder that looks inside text:
  fails: empty-field
  mocks: &author 'mock.command("deploy plan", json={"author": "ann"})'
  steps: |
    - {id: plan, run: deploy plan}
    - {id: text, stdin: $plan.json, pipeline: "template --text 'Fix by {{author.login}}'"}
a misspelt jq path:
  fails: empty-field
  mocks: *author
  steps: |
    - {id: text, run: deploy plan | jq -r .auhtor}
a field that only made-up data lacks:
  mocks: 'mock.command("deploy plan", json={"pulls": []})'
  steps: |
    - {id: plan, run: deploy plan}
    - id: text
      when: $plan.json.pulls.0.urgent == true
      stdin: $plan.json.pulls
      pipeline: template '{{title}}'
stdin by its path:
  fails: stream-by-path
  steps: |
    - {id: plan, run: deploy plan}
    - {id: tell, stdin: $plan.stdout, run: cat /dev/stdin | notify}
a stage that an older OpenClaw lacks:
  fails: lobster-version
  lobster: 2026.9.13
  mocks: mock.llm(json={})
  steps: &newer |
    - {id: ask, pipeline: llm.invoke --prompt Hello}
the same on the current OpenClaw:
  mocks: mock.llm(json={})
  steps: *newer
a sort that a later Lobster does otherwise:
  warns: later-lobster
  mocks: &no-size 'mock.command("deploy plan", json=[{"size": 1}, {}, {"size": 2}])'
  steps: |
    - {id: plan, run: deploy plan}
    - {id: top, stdin: $plan.json, pipeline: sort --key size --desc}
the same without the items that lack the key:
  mocks: *no-size
  steps: |
    - {id: plan, run: deploy plan}
    - {id: top, stdin: $plan.json, pipeline: "where 'size!=null' | sort --key size --desc"}
a gate that needs a name:
  fails: gate-needs-a-name
  lobster: 2026.9.16
  steps: |
    - {id: ok, approval: {prompt: Deploy?, required_approver: lead}}
    - {id: go, run: deploy now}
the output of a skipped step:
  warns: reads-skipped-step
  steps: |
    - {id: plan, run: deploy plan}
    - {id: more, run: deploy details, when: $plan.json.risky == true}
    - {id: tell, run: notify, stdin: $more.stdout}
a warning of lint's:
  warns: bash-syntax
  steps: |
    - {id: tell, run: "echo {1..3} | notify"}
a step that nothing reaches:
  warns: unreached-step
  steps: |
    - {id: plan, run: echo false}
    - {id: go, run: deploy now, when: $plan.json}
a path that fails by itself:
  fails: path-fails
  steps: |
    - {id: ok, approval: Deploy?}
    - {id: go, run: exit 3}
a call with no mock behind the gate:
  fails: unmocked-call
  steps: |
    - {id: ok, approval: Deploy?}
    - {id: go, run: bank pay}
a step that an empty list breaks:
  warns: odd-output
  mocks: mock.command("deploy plan", json=[1])
  steps: |
    - {id: plan, run: deploy plan}
    - {id: first, run: "jq -e '.[0]'", stdin: $plan.stdout}
a change that is stored before its alert:
  warns: work-lost-on-rerun
  mocks: mock.command("deploy plan", json=[1])
  steps: |
    - {id: plan, run: deploy plan}
    - {id: diff, stdin: $plan.json, pipeline: diff.last --key plan}
    - {id: again, run: deploy plan, when: $diff.json.changed}
a tool's mock without its wrapping:
  warns: unwrapped-mock
  mocks: 'mock.tool("sessions_list", json={"count": 1})'
  steps: |
    - {id: list, pipeline: openclaw.invoke --tool sessions_list --action json}
    - {id: tell, run: notify, stdin: $list.json.count}
a gate that the agent cannot pass on:
  fails: too-large-for-the-agent
  mocks: 'mock.command("deploy plan", json=["x" * 100] * 900)'
  steps: &large |
    - {id: plan, run: deploy plan}
    - {id: ok, approval: Deploy?, stdin: $plan.json}
    - {id: go, run: deploy now}
a gate that a small model sees only a part of:
  warns: too-large-for-the-agent
  mocks: 'mock.command("deploy plan", json=["x" * 100] * 150)'
  steps: *large
a summary of the same:
  mocks: 'mock.command("deploy plan", json=["x" * 100] * 900)'
  steps: |
    - {id: plan, run: deploy plan}
    - {id: summary, run: "jq '{count: length, first: .[:10]}'", stdin: $plan.json}
    - {id: ok, approval: Deploy?, stdin: $summary.json}
    - {id: go, run: deploy now, stdin: $plan.json}
