# For each rule, workflows that it must report on the line marked `# here`. The first is its example
# in docs/lint-rules.md. Every message that a rule can give has a case.
#   says:  every finding in the text, as `line:column severity [rule] message`
#   fixed: parts that `--fix` must leave in the file
#   lobster: the older version by which it is judged

syntax:
  - text: |
      steps:
        - id: post
          run: curl -d '{  # here
            "text": "hi"
          }' example.org
    says: |
      3:18 error [syntax] This multi-line quoted JSON is read as YAML structure. Put the value in a block: write `|` after the key, and indent the text below it.

invalid:
  - text: |
      steps:
        - id: fetch
          run: inbox list
          retry: 3  # here
    says: |
      4:5 error [invalid] Lobster refuses the file. `retry` should be a mapping of keys to values. Write `retry: {max: 3}`.
  - text: |
      steps: [{id: a, run: x, timeout_ms: '1'},
        {id: a, run: y}]  # here
    says: |
      1:25 error [invalid] Lobster refuses the file. `timeout_ms` should be a whole number, without quotes.
      2:8 error [invalid] Lobster refuses the file. The id `a` is already taken. Rename one.

pasted-character:
  - text: |
      steps:
        - id: say
          run: echo “good morning”  # here
    says: |
      3:15 warning [pasted-character] Curly quotes do not quote; they are passed on as text. Type straight ones.
  - text: "steps:\n- id: a\n  run: ls\u00a0-l  # here\n"
    says: |
      3:10 warning [pasted-character] This non-breaking or full-width space does not separate words. Type a plain one.
  - text: |
      steps:
      - id: a
        run: inbox list –json  # here
    says: |
      3:19 warning [pasted-character] This long dash does not start an option. Type `--`.

yaml-tag:
  - text: |
      steps:
        - {id: scan, run: inbox list --json}
        - id: rest
          run: echo nothing new
          when: ! $scan.json.0  # here
    says: |
      5:11 error [yaml-tag] YAML reads this `!` as a tag, so Lobster gets `$scan.json.0`. Write "! $scan.json.0".
    fixed: ['when: "! $scan.json.0"']
  - text: |
      steps:
      - {id: a, run: x}
      - id: b
        run: y
        when: !$a.json  # here
    says: |
      5:9 error [yaml-tag] YAML reads this `!` as a tag, so Lobster gets ``. Write "!$a.json".
    fixed: ['when: "!$a.json"']

cut-by-comment:
  - text: |
      steps:
        - id: close
          run: notify "closed #12"  # here
    says: |
      3:25 error [cut-by-comment] YAML ends the value at this `#`, leaving a quote open. Put it in a `|` block.

secret-in-file:
  - text: |
      env:
        API_TOKEN: sk-not-a-real-1  # here
      steps: [{id: fetch, run: inbox list}]
    says: |
      2:14 warning [secret-in-file] This secret is saved with the file. Set it in the gateway's environment instead.
  - text: |
      steps:
      - id: a
        run: |
          curl -H 'Authorization: Bearer abc123def' x  # here
    says: |
      4:36 warning [secret-in-file] This secret is saved with the file. Set it in the gateway's environment instead.

program-as-stage:
  - text: |
      steps:
        - id: fetch
          pipeline: inbox list --json | head  # here
    says: |
      3:15 error [program-as-stage] `inbox` is not a Lobster stage, so the step fails with "Unknown command". To run a program, write `exec --json --shell 'inbox list --json'`.
    fixed: ['pipeline: exec --json --shell ''inbox list --json'' | head']

bare-arg:
  - text: |
      args: {city: {default: Oslo}}
      steps:
        - id: say
          run: echo $city  # here
    says: |
      4:15 error [bare-arg] Lobster sets no `$city`, so the arg arrives empty. Write `"$LOBSTER_ARG_CITY"`.
    fixed: ['run: echo "$LOBSTER_ARG_CITY"  # here']
  - text: |
      args: {a_b: {default: 1}, A_B: {default: 2}}
      steps:
      - id: a
        run: echo $a_b  # here
    says: |
      4:13 error [bare-arg] Lobster sets no `$a_b`, so the arg arrives empty. Write `"$LOBSTER_ARG_A_B"`.
    fixed: ['a_b: ${a_b}']

prompt-beside-approval:
  - text: |
      steps:
        - id: review
          run: inbox list
          approval: required
          prompt: Go on?  # here
    says: |
      4:5 warning [gate-after-the-act] Lobster runs `inbox` first and asks afterwards, so rejecting stops nothing. Put the gate in a step before this one.
      5:5 error [prompt-beside-approval] Lobster drops a `prompt` beside `approval`, so the approver never sees it. Write `approval: {prompt: …}`.
    fixed: ['      prompt: Go on?', '# here']

tool-step:
  - text: |
      steps:
        - id: ask
          tool: llm-task  # here
          args: {prompt: Say hello}
    says: |
      3:5 error [tool-step] Lobster has no `tool` steps and refuses the whole file. Write `pipeline: openclaw.invoke --tool llm-task …`.
    fixed: [openclaw.invoke --tool llm-task --action json]

unknown-key:
  - text: |
      steps:
        - id: slow
          run: inbox sync
          timeoutMs: 5000  # here
    says: |
      4:5 error [unknown-key] Lobster ignores `timeoutMs`. Did you mean `timeout_ms`?
    fixed: ['timeout_ms: 5000']
  - text: |
      steps:
      - id: a
        run: x
        timeoutMs: soon  # here
    says: |
      4:3 error [unknown-key] Lobster ignores `timeoutMs`. Did you mean `timeout_ms`?
    fixed: ['timeoutMs: soon']
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, stdin_from: a}  # here
    says: |
      3:19 error [unknown-key] Lobster ignores `stdin_from`. Write `stdin: $a.stdout`.
    fixed: [$a.stdout]
  - text: |
      steps:
      - id: a
        run: x
        retry: {attempts: 2}  # here
    says: |
      4:11 error [unknown-key] Lobster ignores `attempts`. Did you mean `max`?
  - text: |
      steps:
      - id: a
        run: x
        approval: {message: Go}  # here
    says: |
      4:3 warning [gate-after-the-act] Lobster runs `x` first and asks afterwards, so rejecting stops nothing. Put the gate in a step before this one.
      4:14 error [unknown-key] Lobster ignores `message`. Did you mean `prompt`?
  - text: |
      steps:
      - id: a
        run: x
        depends_on: [b]  # here
    says: |
      4:3 warning [unknown-key] Lobster ignores `depends_on` here. Remove it, or make it a comment.
  - text: |
      args:
        a: {defualt: 1}  # here
      steps: [{id: a, run: x}]
    says: |
      2:7 error [unknown-key] Lobster ignores `defualt`. Did you mean `default`?
  - text: |
      on_error: continue  # here
      steps: [{id: a, run: x}]
    says: |
      1:1 warning [unknown-key] Lobster ignores `on_error` here. It reads steps, name, args, env, cwd, cost_limit.
  - text: |
      base: &b {cwd: x}
      steps:
      - id: a
        run: x
        <<: *b  # here
    says: |
      5:3 error [unknown-key] Lobster does not merge `<<`. Write the keys out.
  - text: "steps:\n- id: a\n  run: x\n  \"cwd\u00a0\": y  # here\n"
    says: |
      4:3 error [unknown-key] This key holds a non-breaking space, so it is ignored. Retype it.
  - text: |
      steps:
      - {id: a, run: x, retry: {max: 2, colour: red}}  # here
    says: |
      2:35 warning [unknown-key] Lobster ignores `colour` here. It reads max, backoff, delay_ms, max_delay_ms, jitter.
  - text: |
      env:
        <<: {A: x}  # here
      steps: [{id: a, run: x}]
    says: |
      2:3 error [unknown-key] Lobster does not merge `<<`. Write the keys out.
  - text: |
      steps:
        - id: a
          fork: [{id: b, run: x}]  # here
    says: |
      2:5 error [invalid] Lobster refuses the file. This step has nothing to do. Give it one of `run`, `command`, `pipeline`, `workflow`, `parallel`, `for_each`, `approval` and `input`.
      3:5 warning [unknown-key] Lobster ignores `fork`. To run steps side by side, write `parallel: {branches: [{id: …, run: …}, …]}`.
  - text: |
      steps:
        - id: a
          prompt: Sum up the news  # here
    says: |
      2:5 error [invalid] Lobster refuses the file. This step has nothing to do. Give it one of `run`, `command`, `pipeline`, `workflow`, `parallel`, `for_each`, `approval` and `input`.
      3:5 warning [unknown-key] Lobster ignores `prompt`. To ask a model, write `tool: llm-task` with `args: {prompt: …}`, or on a new Lobster `pipeline: llm.invoke --prompt '…'`. To ask a person, write `approval:`.
  - text: |
      steps:
        - id: a
          lobster: other.lobster  # here
    says: |
      2:5 error [invalid] Lobster refuses the file. This step has nothing to do. Give it one of `run`, `command`, `pipeline`, `workflow`, `parallel`, `for_each`, `approval` and `input`.
      3:5 warning [unknown-key] Lobster ignores `lobster`. To run another workflow, write `workflow: other.lobster`, with `workflow_args`.
  - text: |
      steps:
        - id: a
          sessions_spawn: {task: Sum up}  # here
    says: |
      2:5 error [invalid] Lobster refuses the file. This step has nothing to do. Give it one of `run`, `command`, `pipeline`, `workflow`, `parallel`, `for_each`, `approval` and `input`.
      3:5 warning [unknown-key] Lobster ignores `sessions_spawn`. To give an agent a task, write `pipeline: openclaw.agent --agent main --prompt '…'`.

workflow-as-program:
  - text: |
      steps:
        - id: child
          run: ./child.lobster  # here
    says: |
      3:10 error [workflow-as-program] `./child.lobster` is a workflow, which a shell cannot run. Write `workflow: ./child.lobster` in a step of its own. Its path starts at this file's folder, and its args go in `workflow_args`.

misplaced-key:
  - text: |
      steps:
        - id: both
          parallel:
            branches:
              - {id: mail, run: inbox sync, when: false}  # here
    says: |
      5:39 error [misplaced-key] Lobster ignores `when` inside `parallel`. Put it on the step that holds this one.
  - text: |
      steps:
      - {id: a, run: x}
      - id: l
        for_each: $a.json
        steps:
        - {id: s, run: y, retry: {max: 2}}  # here
    says: |
      6:21 error [misplaced-key] Lobster ignores `retry` inside `for_each`. Put it on the step that holds this one.
  - text: |
      steps:
      - id: a
        run: x
        batch_size: 2  # here
    says: |
      4:3 error [misplaced-key] Lobster ignores `batch_size` without `for_each`. Add that, or remove this.
  - text: |
      steps:
      - id: a
        run: x
        command: y  # here
    says: |
      4:3 error [misplaced-key] Lobster ignores `command` beside `run`. Keep one of them.
  - text: |
      steps:
      - {id: a, workflow: w$x, stdin: y}  # here
    says: |
      2:26 error [misplaced-key] Lobster ignores `stdin` beside `workflow`. Use `workflow_args`.
  - text: |
      steps:
      - {id: a, parallel: {branches: [{id: b, run: x}]}, stdin: y}  # here
    says: |
      2:52 error [misplaced-key] Lobster ignores `stdin` beside `parallel`. Give it to each branch.
  - text: |
      steps:
      - {id: a, input: {prompt: p, responseSchema: {type: object}}, timeout_ms: 5}  # here
    says: |
      2:63 error [misplaced-key] Lobster ignores `timeout_ms` on an `input` step, which waits for as long as it takes. Remove it.
  - text: |
      steps:
      - {id: a, run: x, workflow_args: {n: 1}}  # here
    says: |
      2:19 error [misplaced-key] Lobster ignores `workflow_args` without `workflow`. Add that, or remove this.
  - text: |
      steps:
      - {id: a, run: x, when: true, condition: true}  # here
    says: |
      2:31 error [misplaced-key] Lobster ignores `condition` beside `when`. Keep one of them.

arg-without-default-key:
  - text: |
      args:
        city: Oslo  # here
      steps: [{id: say, run: echo "$LOBSTER_ARG_CITY"}]
    says: |
      2:9 error [arg-without-default-key] Lobster ignores this value, so `city` arrives empty. Write `{default: "Oslo"}`.
    fixed: ['city: {default: "Oslo"}']
  - text: |
      args: [a, b]  # here
      steps: [{id: a, run: x}]
    says: |
      1:7 error [arg-without-default-key] Lobster reads `args` only as a mapping: `name: {default: …}`.

unknown-arg:
  - text: |
      args: {city: {default: Oslo}}
      steps:
        - id: say
          run: echo "$LOBSTER_ARG_CTIY"  # here
    says: |
      4:17 error [unknown-arg] No arg gives `$LOBSTER_ARG_CTIY` a value. Did you mean `$LOBSTER_ARG_CITY`?
  - text: |
      args: {maxItems: {default: 1}}
      steps:
      - id: a
        run: x "$LOBSTER_ARG_MAX_ITEMS"  # here
    says: |
      4:12 error [unknown-arg] No arg gives `$LOBSTER_ARG_MAX_ITEMS` a value. Did you mean `$LOBSTER_ARG_MAXITEMS`?
  - text: |
      args: {city: {default: 1}}
      steps:
      - id: a
        run: x "$LOBSTER_ARG_city"  # here
    says: |
      4:12 error [unknown-arg] No arg gives `$LOBSTER_ARG_city` a value. Did you mean `$LOBSTER_ARG_CITY`?
  - text: |
      args: {city: {default: 1}}
      steps:
      - id: a
        run: x "$CITY"  # here
    says: |
      4:11 warning [unknown-arg] Lobster sets no `$CITY`. For the arg, write `"$LOBSTER_ARG_CITY"`.
  - text: |
      args: {city: {default: 1}}
      steps:
      - id: a
        run: x '${cty}'  # here
    says: |
      4:11 error [unknown-arg] No arg gives `${cty}` a value. Did you mean `city`? Write `${city}`.
  - text: |
      steps:
      - id: a
        run: x
        stdin: ${city}  # here
    says: |
      4:10 warning [unknown-arg] `${city}` has no value unless the caller passes one. Declare it under `args`.
  - text: |
      args: {city: {default: 1}}
      steps:
      - id: a
        run: x "$LOBSTER_ARGS_CITY"  # here
    says: |
      4:11 warning [unknown-arg] Lobster sets no `$LOBSTER_ARGS_CITY`. For the arg, write `"$LOBSTER_ARG_CITY"`.

arg-value:
  - text: |
      args:
        filter: {default: {unread: true}}  # here
      steps: [{id: fetch, run: inbox list "$LOBSTER_ARG_FILTER"}]
    says: |
      2:21 warning [arg-value] `filter` arrives as "[object Object]". Read it from `$LOBSTER_ARGS_JSON`.
  - text: |
      args:
        a: {default: null}  # here
      steps: [{id: a, run: x $LOBSTER_ARG_A}]
    says: |
      2:16 warning [arg-value] `a` arrives as the text "null". For nothing, write `""`.
  - text: |
      args:
        a: {description: x}  # here
      steps: [{id: a, run: x $LOBSTER_ARG_A}]
    says: |
      2:3 hint [arg-value] If the caller leaves `a` out, the run goes on with it empty. Add a `default`.

invented-variable:
  - text: |
      steps:
        - {id: build, run: make}
        - id: ship
          run: deploy "$LOBSTER_STEP_BUILD_STDOUT"  # here
    says: |
      4:19 error [invented-variable] Lobster never sets `LOBSTER_STEP_BUILD_STDOUT`, so it is empty. Pass a result in with `stdin: $step.stdout`, or through `env:`.
  - text: |
      steps:
      - {id: a, run: x}
      - id: b
        run: y $STEP_A_STDOUT  # here
    says: |
      4:10 warning [invented-variable] Lobster sets no `$STEP_A_STDOUT`. Pass the result in with `stdin: $a.stdout`.
  - text: |
      steps:
      - {id: fetch, run: x}
      - id: b
        run: y "$fetch"  # here
    says: |
      4:11 warning [invented-variable] Lobster sets no `$fetch`. Pass the result in with `stdin: $fetch.stdout`.

dropped-env:
  - text: |
      env:
        VERSION: 1.10  # here
      steps: [{id: build, run: make}]
    says: |
      2:12 error [dropped-env] Lobster drops values that are not text, so `VERSION` is not set. Write `"1.10"`.
    fixed: ['VERSION: "1.10"']
  - text: |
      steps:
      - id: a
        run: x
        env: [A=1]  # here
    says: |
      4:8 error [dropped-env] Lobster reads `env` only as a mapping. Write `NAME: value`.
  - text: |
      steps:
      - {id: a, run: x, env: {A: [1]}}  # here
    says: |
      2:28 error [dropped-env] Lobster drops values that are not text, so `A` is not set. Put it in quotes.

variable-not-expanded:
  - text: |
      args: {city: {default: Oslo}}
      steps:
        - id: say
          run: weather
          env:
            CITY: $LOBSTER_ARG_CITY  # here
    says: |
      6:13 error [variable-not-expanded] Lobster leaves `$LOBSTER_ARG_CITY` as typed here. Write `${city}`.
    fixed: ['CITY: ${city}']
  - text: |
      args: {n: {default: 1}}
      steps:
      - id: a
        pipeline: exec seq 3 | head --n $n  # here
    says: |
      4:35 error [variable-not-expanded] Lobster leaves `$n` as typed here. Write `${n}`.
    fixed: ['--n ${n}']
  - text: |
      env:
        PATH: $HOME/bin:${PATH}  # here
      steps: [{id: a, run: x}]
    says: |
      2:9 error [variable-not-expanded] Lobster leaves `$HOME` as typed here. Read it in shell text, which inherits it.
      2:19 error [variable-not-expanded] Lobster leaves `$PATH` as typed here. Read it in shell text, which inherits it.
  - text: |
      steps:
      - id: a
        run: x
        cwd: ~/work  # here
    says: |
      4:8 error [variable-not-expanded] Lobster does not expand `~` in `cwd`. Write the full path.
  - text: |
      steps:
      - id: a
        pipeline: exec ls $HOME  # here
    says: |
      3:21 error [variable-not-expanded] Lobster leaves `$HOME` as typed here. Read it in shell text, which inherits it.
  - text: |
      steps:
      - {id: a, run: x, env: {A: $(date)}}  # here
    says: |
      2:28 error [variable-not-expanded] No shell runs this `$(…)`. Move it into the command.

unknown-step:
  - text: |
      steps:
        - {id: fetch, run: inbox list}
        - id: count
          run: wc -l
          stdin: $fecth.stdout  # here
    says: |
      5:12 error [unknown-step] The run fails here: there is no step `fecth`. Did you mean `fetch`?
  - text: |
      steps:
      - id: a
        run: echo '$b.json.x'  # here
      - {id: b, run: x}
    says: |
      3:14 error [unknown-step] Lobster leaves this unexpanded: `b` has not run yet. Move it before this step.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: l, for_each: $a.json, steps: [{id: s, run: y}]}
      - {id: z, run: y, stdin: $s.json}  # here
    says: |
      4:26 error [unknown-step] The run fails here: `s` is inside a loop. Read the list in `$l.json`.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: l, for_each: $a.json, steps: [{id: s, run: y}]}
      - {id: z, run: y, when: $item.json}  # here
    says: |
      4:25 error [unknown-step] The run fails here: `$item` exists only in the steps of its loop.
  - text: |
      steps:
      - id: p
        parallel:
          branches:
          - {id: x, run: x}
          - {id: y, run: y, stdin: $x.json}  # here
    says: |
      6:30 error [unknown-step] The run fails here: `x` runs at the same time. Read it in a later step.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, stdin: $a}  # here
    says: |
      3:26 error [unknown-step] Lobster takes this as plain text. Write `$a.json`.
  - text: |
      steps:
      - {id: a, run: x, approval: true, when: $a.approved}  # here
    says: |
      2:19 warning [gate-after-the-act] Lobster runs `x` first and asks afterwards, so rejecting stops nothing. Put the gate in a step before this one.
      2:41 error [unknown-step] The run fails here: `a` has not run yet. Move it before this step.
  - text: |
      args: {n: {default: x}}
      steps:
      - {id: a, run: x, when: $args.n}  # here
    says: |
      3:25 error [foreign-template] Lobster does not fill in `$args.n`. Nothing can be filled in here.
      3:25 error [unknown-step] The run fails here: there is no `$args`. Write `${name}`; in a condition, test a step that prints it.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, stdin: a.json}  # here
    says: |
      3:26 error [unknown-step] Lobster takes this as plain text. Write `$a.json`.

unknown-field:
  - text: |
      steps:
        - {id: build, run: make}
        - id: ship
          run: deploy
          when: $build.exitCode == 0  # here
    says: |
      5:11 error [unknown-field] `$build.exitCode` is always empty: a result has no `exitCode`. To test for failure, give that step `on_error: continue` and read `error`.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, when: $a.approved}  # here
    says: |
      3:25 error [unknown-field] `$a.approved` is always empty: `a` is not a gate. Give it `approval:`, or name the gate.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, when: $a.error}  # here
    says: |
      3:25 error [unknown-field] `$a.error` is always empty: nothing runs after `a` fails. Give it `on_error: continue`.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, when: $a.json.length > 0}  # here
    says: |
      3:25 warning [unknown-field] Lists and text have no `length` in a reference. Test `.0`, or count with `jq`.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: l, for_each: $a.json, steps: [{id: s, run: y, stdin: $item.name}]}  # here
    says: |
      3:61 error [unknown-field] `$item.name` is always empty: a result has no `name`. Did you mean `$item.json.name`?
  - text: |
      steps:
      - {id: a, approval: true}
      - {id: b, run: y, stdin: $a.json}  # here
    says: |
      2:11 hint [gate-shows-nothing] On OpenClaw the approver sees only the prompt. Add `items` under `approval`.
      3:26 error [unknown-field] `$a.json` is always empty: the gate `a` passes nothing on. Name the step that has the data.
  - text: |
      steps:
      - {id: row, run: x}
      - {id: b, run: "jq -n --argjson row 1 '$row.name'"}  # here
    says: |
      3:40 error [unknown-field] `$row.name` is always empty: a step has this name, so Lobster replaces it first. Rename one of them.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, stdin: $a.output}  # here
    says: |
      3:26 error [unknown-field] `$a.output` is always empty: a result has no `output`. Use `stdout` or `json`.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, stdin: $a.stderr}  # here
    says: |
      3:26 error [unknown-field] `$a.stderr` is always empty: a result has no `stderr`. A step that fails with `on_error: continue` has it in `errorMessage`.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, stdin: $a.stdot}  # here
    says: |
      3:26 error [unknown-field] `$a.stdot` is always empty: a result has no `stdot`. Did you mean `stdout`?
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, stdin: $a.stdout.n}  # here
    says: |
      3:26 error [unknown-field] `$a.stdout.n` is always empty: `stdout` has no parts. Did you mean `$a.json.n`?
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, stdin: $a.response}  # here
    says: |
      3:26 error [unknown-field] `$a.response` is always empty: `a` is not an `input` step. Read `$a.json`.
  - text: |
      steps:
      - {id: a, input: {prompt: p, responseSchema: {type: object}}}
      - {id: b, run: y, stdin: $a.json}  # here
    says: |
      3:26 error [unknown-field] `$a.json` is always empty: an `input` step has its answer in `$a.response`.

unreadable-name:
  - text: |
      steps:
        - {id: 收集, run: inbox list}
        - id: sort
          run: inbox sort
          stdin: $收集.stdout  # here
    says: |
      5:12 error [unreadable-name] Lobster does not see a reference here. Rename what it points at, with only A to Z, digits, `_` and `-`.
  - text: |
      args: {城市: {default: 北京}}
      steps:
      - id: a
        run: weather ${城市}  # here
    says: |
      4:16 error [unreadable-name] Lobster does not see a reference here. Rename what it points at, with only A to Z, digits, `_` and `-`.

bracket-index:
  - text: |
      steps:
        - {id: scan, run: inbox list --json}
        - id: report
          run: notify
          when: $scan.json[0].tags[1] == "x"  # here
    says: |
      5:11 error [bracket-index] The `[…]` cannot be read. Write `$scan.json.0`.
    fixed: [$scan.json.0.tags.1 ==]
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, stdin: '$a.json[-1]'}  # here
    says: |
      3:27 error [bracket-index] The `[…]` is left after the whole value. Count from the start, as in `.0`.

braced-reference:
  - text: |
      steps:
        - {id: fetch, run: inbox count --json}
        - id: say
          run: echo "${fetch.json.n}"  # here
    says: |
      4:16 error [braced-reference] Lobster expands only args in braces, so the shell fails with "Bad substitution". Set `env: {FETCH_N: $fetch.json.n}` and write `${FETCH_N}`.
    fixed: ['FETCH_N: $fetch.json.n', echo "$FETCH_N"]
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, stdin: '${a.json}s'}  # here
    says: |
      3:27 error [braced-reference] Lobster expands only args in braces, so it stays as typed. Write `$a.json`, with a space before the text that follows it.

reference-not-expanded:
  - text: |
      steps:
        - {id: list, run: inbox count --json}
        - id: review
          approval: Send $list.json.n mails?  # here
          stdin: $list.json
    says: |
      4:20 error [reference-not-expanded] Lobster leaves `$list.json.n` as typed here. Show data with `stdin:`. For a computed prompt, have the step print `{"prompt": …}`.
  - text: |
      args: {x: {}}
      steps:
      - id: a
        run: y
        stdin: ["${x}"]  # here
    says: |
      5:12 error [reference-not-expanded] Lobster leaves `${x}` as typed here. Only a `stdin` that is text is expanded.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, cwd: $a.stdout}  # here
    says: |
      3:24 error [reference-not-expanded] Lobster leaves `$a.stdout` as typed here. Use `cd` in the command.
  - text: |
      args: {n: {default: x}}
      steps:
      - {id: a, input: {prompt: '${n}', responseSchema: {type: object}}}  # here
    says: |
      3:28 error [reference-not-expanded] Lobster leaves `${n}` as typed here. Show data with `stdin:`.
  - text: |
      args: {n: {default: x}}
      steps:
      - {id: a, workflow: w$x, workflow_args: {k: ['${n}']}}  # here
    says: |
      3:47 error [reference-not-expanded] Lobster leaves `${n}` as typed here. Only values that are text are expanded.
  - text: |
      args:
        n: {default: x}
        m: {default: '${n}'}  # here
      steps: [{id: a, run: x}]
    says: |
      3:17 error [reference-not-expanded] Lobster leaves `${n}` as typed here. Combine the values where they are used.

foreign-template:
  - text: |
      args: {city: {default: Oslo}}
      steps:
        - id: say
          run: echo {{ args.city }}  # here
    says: |
      4:15 error [foreign-template] Lobster does not fill in `{{ args.city }}`. Write `"$LOBSTER_ARG_CITY"`.
    fixed: [echo "$LOBSTER_ARG_CITY"]
  - text: |
      env: {DEPOT: north}
      steps:
      - id: a
        run: ship {{ DEPOT }}  # here
        stdin: to {{ DEPOT }}
    says: |
      4:13 error [foreign-template] Lobster does not fill in `{{ DEPOT }}`. Write `"$DEPOT"`.
      5:13 error [foreign-template] Lobster does not fill in `{{ DEPOT }}`. Only a shell reads `env`. Make it an arg, and write `${DEPOT}`.
    fixed: [ship "$DEPOT"]
  - text: |
      args: {c: {default: 1}}
      steps:
      - id: a
        run: x "${{ inputs.c }}" '{{c}}' $args.c  # here
    says: |
      4:11 error [foreign-template] Lobster does not fill in `${{ inputs.c }}`. Write `${c}`.
      4:29 error [foreign-template] Lobster does not fill in `{{c}}`. Write `${c}`.
      4:36 error [foreign-template] Lobster does not fill in `$args.c`. Write `${c}`.
    fixed: [x "$LOBSTER_ARG_C" "$LOBSTER_ARG_C" "$LOBSTER_ARG_C"]
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, stdin: '{{ steps.a.stdout }}'}  # here
    says: |
      3:27 error [foreign-template] Lobster does not fill in `{{ steps.a.stdout }}`. Write `$a.stdout`.
    fixed: ['stdin: "$a.stdout"']
  - text: |
      steps:
      - {id: a, run: x}
      - id: b
        run: y
        stdin: {{ a.output }}  # here
    says: |
      5:10 error [foreign-template] YAML reads this as a mapping. Lobster's forms are `${arg}` and `$step.json`.
  - text: |
      args: {c: {}}
      steps:
      - {id: a, run: x, approval: 'To {{c}}?'}  # here
    says: |
      3:19 warning [gate-after-the-act] Lobster runs `x` first and asks afterwards, so rejecting stops nothing. Put the gate in a step before this one.
      3:33 error [foreign-template] Lobster does not fill in `{{c}}`. Nothing can be filled in here.
  - text: |
      steps:
      - {id: a, run: 'x {% if fast %}-f{% endif %}'}  # here
    says: |
      2:19 warning [foreign-template] Lobster has no `{% %}`. Use `when:` or `for_each:`.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, stdin: $(steps.a.stdout)}  # here
    says: |
      3:26 error [foreign-template] Lobster does not fill in `$(steps.a.stdout)`. Write `$a.stdout`.
    fixed: [$a.stdout]
  - text: |
      args: {c: {default: 1}}
      steps:
      - id: a
        run: x $(params.c)  # here
    says: |
      4:10 error [foreign-template] Lobster does not fill in `$(params.c)`. Write `${c}`.
    fixed: [x "$LOBSTER_ARG_C"]
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: 'y $(a.json.id)'}  # here
    says: |
      3:19 error [foreign-template] Lobster does not fill in `$(a.json.id)`. Set `env: {A_ID: $a.json.id}` and write `"$A_ID"`.
  - text: |
      args: {day: {default: 1}}
      steps:
      - id: a
        run: x report_{day}.md  # here
    says: |
      4:17 warning [foreign-template] Lobster does not fill in `{day}`. Write `${day}`.
  - text: |
      args: {day: {default: 1}}
      steps:
      - id: a
        run: x %day%  # here
    says: |
      4:10 warning [foreign-template] Lobster does not fill in `%day%`. Write `${day}`.
  - text: |
      args: {day: {default: 1}}
      steps:
      - id: a
        run: x '<%= day %>'  # here
    says: |
      4:11 warning [foreign-template] Lobster does not fill in `<%= day %>`. Write `${day}`.
  - text: |
      steps:
      - id: a
        run: x ${env.HOME}  # here
    says: |
      3:10 error [foreign-template] Lobster does not fill in `${env.HOME}`. Write `$HOME`.
  - text: |
      steps:
      - id: a
        run: x $env.API_KEY  # here
    says: |
      3:10 error [foreign-template] Lobster does not fill in `$env.API_KEY`. Write `$API_KEY`.
  - text: |
      steps:
      - id: a
        run: x ${{ secrets.API_KEY }}  # here
    says: |
      3:10 error [foreign-template] Lobster does not fill in `${{ secrets.API_KEY }}`. Write `$API_KEY`.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, stdin: '{{ steps.a.output }}'}  # here
    says: |
      3:27 error [foreign-template] Lobster does not fill in `{{ steps.a.output }}`. Write `$a.stdout`.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, for_each: $a.json, steps: [{id: s, run: 'y {{ item.name }}'}]}  # here
    says: |
      3:54 error [foreign-template] Lobster does not fill in `{{ item.name }}`. Set `env: {ITEM_NAME: $item.json.name}` and write `"$ITEM_NAME"`.
  - text: |
      steps:
        - id: a
          approval: {prompt: "Close {{ items | length }} tickets?", items: [7]}  # here
    says: |
      3:31 warning [foreign-template] Lobster does not fill in `{{ items | length }}`, so the question shows it as typed. Ask in fixed words, and show the data with `stdin: $step.json`.
  - text: |
      args: {day: {default: mon}}
      steps:
        - id: a
          run: echo {args.day}  # here
    says: |
      4:15 warning [foreign-template] Lobster does not fill in `{args.day}`. Write `"$LOBSTER_ARG_DAY"`.
  - text: |
      args: {day: {default: mon}}
      steps:
        - id: a
          run: python3 report.py {args.day}  # here
    says: |
      4:28 warning [foreign-template] Lobster does not fill in `{args.day}`. Write `"$LOBSTER_ARG_DAY"`.
  - text: |
      args: {day: {default: mon}}
      steps:
        - id: a
          approval: {prompt: "Go on with {args.day}?", items: [7]}  # here
    says: |
      4:36 warning [foreign-template] Lobster does not fill in `{args.day}`. Nothing can be filled in here.

bad-condition:
  - text: |
      args: {publish: {default: true}}
      steps:
        - id: ship
          run: deploy
          when: ${publish} == true  # here
    says: |
      5:11 error [bad-condition] The run fails here. The condition cannot be read at `${`. Conditions cannot read args. Print the arg in an earlier step, and test that step.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, when: $a.json and $a.stdout}  # here
    says: |
      3:33 error [bad-condition] The run fails here. The condition cannot be read at `and`. Write `&&`.
  - text: |
      steps:
      - {id: b, run: y, when: 1}  # here
    says: |
      2:25 error [bad-condition] The run fails here. A condition is text, true or false.
  - text: |
      steps:
      - {id: b, run: y, when: yes}  # here
    says: |
      2:25 error [bad-condition] The run fails here. The condition cannot be read at `yes`. A condition has `$step.field`, literals, `== != < <= > >=`, `! && ||` and brackets.

constant-condition:
  - text: |
      steps:
        - {id: check, run: echo yes}
        - id: act
          run: deploy
          when: $check.stdout == "yes"  # here
    says: |
      5:11 error [constant-condition] `$check.stdout` keeps the newline at its end, so it never equals this text. Print with `printf %s`, or print JSON and compare `$check.json`.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, when: $a.stdout == 0}  # here
    says: |
      3:25 error [constant-condition] `$a.stdout` is text, which never equals 0. Use `$a.json`.
  - text: |
      steps:
      - {id: a, approval: true}
      - {id: b, run: y, when: $a.approved == 'true'}  # here
    says: |
      2:11 hint [gate-shows-nothing] On OpenClaw the approver sees only the prompt. Add `items` under `approval`.
      3:25 error [constant-condition] `$a.approved` is true or missing, never "true". Write `$a.approved` or "!$a.approved".
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, when: $a.skipped == false}  # here
    says: |
      3:25 error [constant-condition] `$a.skipped` is true or missing, never false. Write `$a.skipped` or "!$a.skipped".
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, when: $a.json > high}  # here
    says: |
      3:25 error [constant-condition] `>` holds only between numbers. Use `==` or `jq`.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, when: $a.json == 1 && $a.json == 2}  # here
    says: |
      3:41 error [constant-condition] One value cannot equal both, so the step never runs. Did you mean `||`?
  - text: |
      args: {n: {default: x}}
      steps:
      - {id: a, run: x}
      - {id: b, run: y, when: '$a.json == "${n}"'}  # here
    says: |
      4:26 error [constant-condition] `${n}` is not expanded inside a condition's quotes. Compare two steps.
  - text: |
      steps:
      - {id: a, run: echo false}
      - {id: b, run: y, when: $a.stdout}  # here
    says: |
      3:25 error [constant-condition] Any text counts as true, "false" too. Test `$a.json`.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, run: y, when: $a.stdout == ok}  # here
    says: |
      3:25 warning [constant-condition] `$a.stdout` keeps the newline at its end, so it never equals this text. Print with `printf %s`, or print JSON and compare `$a.json`.

rejection-branch:
  - text: |
      steps:
        - {id: review, run: inbox list, approval: true}
        - id: notify
          run: echo rejected
          when: "!$review.approved"  # here
    says: |
      5:13 error [rejection-branch] Rejecting `review` cancels the whole run, so this step never runs. Let the caller handle `status: "cancelled"`.
  - text: |
      steps:
      - {id: a, approval: true}
      - {id: b, run: y, when: $a.approved == false}  # here
    says: |
      2:11 hint [gate-shows-nothing] On OpenClaw the approver sees only the prompt. Add `items` under `approval`.
      3:25 error [rejection-branch] Rejecting `a` cancels the whole run, so this step never runs. Let the caller handle `status: "cancelled"`.
  - text: |
      steps:
      - {id: a, approval: true}
      - {id: b, run: y, when: true && $a.approved != true}  # here
    says: |
      2:11 hint [gate-shows-nothing] On OpenClaw the approver sees only the prompt. Add `items` under `approval`.
      3:33 error [rejection-branch] Rejecting `a` cancels the whole run, so this step never runs. Let the caller handle `status: "cancelled"`.
  - text: |
      steps:
      - {id: a, approval: true}
      - {id: b, run: y, when: '!($a.approved == true)'}  # here
    says: |
      2:11 hint [gate-shows-nothing] On OpenClaw the approver sees only the prompt. Add `items` under `approval`.
      3:28 error [rejection-branch] Rejecting `a` cancels the whole run, so this step never runs. Let the caller handle `status: "cancelled"`.

loop-over-text:
  - text: |
      steps:
        - {id: list, run: inbox list --json}
        - id: each
          for_each: $list.stdout  # here
          steps: [{id: send, run: notify}]
    says: |
      4:15 error [loop-over-text] This is text, so the loop fails. Name a list, as in `$list.json`.
  - text: |
      steps:
      - {id: a, for_each: a b c, steps: [{id: s, run: y}]}  # here
    says: |
      2:21 error [loop-over-text] This is text, so the loop fails. Name a list, as in `$step.json`.

stage-in-shell:
  - text: |
      steps:
        - id: list
          command: exec --json --shell 'inbox list' | pick id  # here
    says: |
      3:14 error [stage-in-shell] This `exec` is a Lobster stage, which the shell does not have. Use `pipeline:`.
      3:49 warning [stage-in-shell] This `pick` is a Lobster stage, which the shell does not have. Use `pipeline:`.
    fixed: ['pipeline: exec --json --shell ''inbox list'' | pick id']
  - text: |
      steps:
      - id: a
        run: inbox list | where n=1  # here
    says: |
      3:21 warning [stage-in-shell] This `where` is a Lobster stage, which the shell does not have. Use `pipeline:`.
  - text: |
      steps:
      - id: a
        run: |
          cd x
          llm.invoke --prompt p  # here
    says: |
      5:5 error [stage-in-shell] This `llm.invoke` is a Lobster stage, which the shell does not have. Use `pipeline:`.
  - text: |
      steps:
      - id: a
        run: approve --prompt Go  # here
    says: |
      3:8 error [stage-in-shell] This `approve` is a Lobster stage, which the shell does not have. Use a step with `approval:`.

invoke-in-shell:
  - text: |
      steps:
        - id: send
          run: openclaw.invoke --tool message --action send  # here
    says: |
      3:10 warning [invoke-in-shell] As a program, `openclaw.invoke` drops its input, wraps its result in a list, and is often not on PATH. Use it under `pipeline:`, with `--each` for input.
  - text: |
      steps:
      - id: a
        run: x | openclaw.invoke --tool t --action a  # here
    says: |
      3:12 error [invoke-in-shell] As a program, `openclaw.invoke` drops its input, wraps its result in a list, and is often not on PATH. Use it under `pipeline:`, with `--each` for input.

bash-syntax:
  - text: |
      steps:
        - id: check
          run: set -euo pipefail; make  # here
    says: |
      3:19 warning [bash-syntax] `pipefail` needs Bash, and fails where /bin/sh is not Bash, as on Debian. Write `env: {LOBSTER_SHELL: /bin/bash}`, or wrap the text in `bash -c`.
  - text: |
      steps:
      - id: a
        run: source .env  # here
    says: |
      3:8 warning [bash-syntax] `source` needs Bash, and fails where /bin/sh is not Bash, as on Debian. Write `.`, or wrap the text in `bash -c`.
  - text: |
      steps:
      - id: a
        run: jq . <<< "$X"  # here
    says: |
      3:13 warning [bash-syntax] `<<<` needs Bash, and fails where /bin/sh is not Bash, as on Debian. Write `printf %s … |`, or wrap the text in `bash -c`.
  - text: |
      steps:
      - id: a
        run: xs=(a b)  # here
    says: |
      3:10 warning [bash-syntax] `=(` needs Bash, and fails where /bin/sh is not Bash, as on Debian. Use plain variables, or wrap the text in `bash -c`.
  - text: |
      steps:
      - id: a
        run: diff <(a) <(b)  # here
    says: |
      3:13 warning [bash-syntax] `<(` needs Bash, and fails where /bin/sh is not Bash, as on Debian. Use a pipe, or wrap the text in `bash -c`.
      3:18 warning [bash-syntax] `<(` needs Bash, and fails where /bin/sh is not Bash, as on Debian. Use a pipe, or wrap the text in `bash -c`.
  - text: |
      steps:
      - id: a
        run: echo "${X//a/b}"  # here
    says: |
      3:14 warning [bash-syntax] `${X/` needs Bash, and fails where /bin/sh is not Bash, as on Debian. Use `sed`, `cut` or `tr`, or wrap the text in `bash -c`.
  - text: |
      steps:
      - id: a
        run: x &> /dev/null  # here
    says: |
      3:10 warning [bash-syntax] `&>` needs Bash, and fails where /bin/sh is not Bash, as on Debian. Write `2>&1`, or wrap the text in `bash -c`.
  - text: |
      steps:
      - id: a
        run: if [ "$X" == y ]; then z; fi  # here
    says: |
      3:18 warning [bash-syntax] `==` needs Bash, and fails where /bin/sh is not Bash, as on Debian. Write `=`, or wrap the text in `bash -c`.
  - text: |
      steps:
      - id: a
        run: for i in {1..3}; do z; done  # here
    says: |
      3:17 warning [bash-syntax] `{1..3}` needs Bash, and fails where /bin/sh is not Bash, as on Debian. Write `$(seq …)`, or wrap the text in `bash -c`.
  - text: |
      steps:
      - id: a
        run: mkdir -p out/{css,js}  # here
    says: |
      3:21 warning [bash-syntax] `{css,js}` needs Bash, and fails where /bin/sh is not Bash, as on Debian. Write each word out, or wrap the text in `bash -c`.
  - text: |
      steps:
        - id: a
          env: {LOBSTER_SHELL: /bin/sh}
          pipeline: exec --shell 'set -o pipefail'  # here
    says: |
      4:36 warning [bash-syntax] `pipefail` needs Bash, and fails where /bin/sh is not Bash, as on Debian. Write `env: {LOBSTER_SHELL: /bin/bash}`, or wrap the text in `bash -c`.
  - text: |
      steps:
      - id: a
        run: x && [[ -n $X ]]  # here
    says: |
      3:13 warning [bash-syntax] `[[` needs Bash, and fails where /bin/sh is not Bash, as on Debian. Write `[ … ]`, or wrap the text in `bash -c`.
  - text: |
      steps:
      - id: a
        run: function f { x; }  # here
    says: |
      3:8 warning [bash-syntax] `function` needs Bash, and fails where /bin/sh is not Bash, as on Debian. Write `name() { … }`, or wrap the text in `bash -c`.
  - text: |
      steps:
      - id: a
        run: declare -i n  # here
    says: |
      3:8 warning [bash-syntax] `declare` needs Bash, and fails where /bin/sh is not Bash, as on Debian. Use plain variables, or wrap the text in `bash -c`.
  - text: |
      steps:
      - id: a
        run: x; ((n > 1))  # here
    says: |
      3:11 warning [bash-syntax] `((` needs Bash, and fails where /bin/sh is not Bash, as on Debian. Write `[ … ]` or `$((…))`, or wrap the text in `bash -c`.
  - text: |
      steps:
      - id: a
        run: read -a xs  # here
    says: |
      3:8 warning [bash-syntax] `read -a` needs Bash, and fails where /bin/sh is not Bash, as on Debian. Use plain `read -r`, or wrap the text in `bash -c`.
  - text: |
      steps:
      - id: a
        run: x $'a'  # here
    says: |
      3:10 warning [bash-syntax] `$` needs Bash, and fails where /bin/sh is not Bash, as on Debian. Write `$(printf …)`, or wrap the text in `bash -c`.
  - text: |
      steps:
      - id: a
        run: x $RANDOM  # here
    says: |
      3:10 warning [bash-syntax] `$RANDOM` needs Bash, and fails where /bin/sh is not Bash, as on Debian. Use a program for it, or wrap the text in `bash -c`.

tool-as-program:
  - text: |
      steps:
        - id: a
          run: llm-task --prompt x  # here
    says: |
      3:10 warning [tool-as-program] `llm-task` is a tool of OpenClaw's gateway, not a program. Write a step with `tool: llm-task` and `args: {prompt: …}`.
  - text: |
      steps:
        - id: a
          pipeline: exec web_search lobsters  # here
    says: |
      3:20 warning [tool-as-program] `web_search` is a tool of OpenClaw's gateway, not a program. Write a step with `tool: web_search`, `action: json` and `args: {…}`.
  - text: |
      steps:
        - id: a
          pipeline: llm-task --prompt x  # here
    says: |
      3:15 error [program-as-stage] `llm-task` is not a Lobster stage, so the step fails.
      3:15 warning [tool-as-program] `llm-task` is a tool of OpenClaw's gateway, not a program. Write a step with `tool: llm-task` and `args: {prompt: …}`.
  - text: |
      steps:
        - id: a
          run: echo x | sessions_spawn  # here
    says: |
      3:19 warning [tool-as-program] `sessions_spawn` is a tool of OpenClaw's gateway, not a program. To give an agent a task, write `pipeline: openclaw.agent --agent main --prompt '…'`.

macos-or-linux:
  - text: |
      steps:
        - id: a
          run: date -d yesterday +%F  # here
    says: |
      3:10 hint [macos-or-linux] `date -d` works on Linux, and not on macOS. For both, work out the date with `python3` or `node`.
  - text: |
      steps:
        - id: a
          run: echo "$(date -v-1d +%F)"  # here
    says: |
      3:18 hint [macos-or-linux] `date -v` works on macOS, and not on Linux. For both, work out the date with `python3` or `node`.
  - text: |
      steps:
        - id: a
          pipeline: exec date -j +%F  # here
    says: |
      3:20 hint [macos-or-linux] `date -j` works on macOS, and not on Linux. For both, work out the date with `python3` or `node`.
  - text: |
      steps:
        - id: a
          run: echo -n x  # here
    says: |
      3:10 hint [macos-or-linux] `echo -n` prints the `-n` on macOS, and not on Linux. Write `printf %s`.
  - text: |
      steps:
        - id: a
          pipeline: exec --shell 'echo -e x'  # here
    says: |
      3:29 hint [macos-or-linux] `echo -e` prints the `-e` on macOS and on some kinds of Linux. Write `printf '%b\n'`.
  - text: |
      steps:
        - id: a
          run: sed -i s/a/b/ notes.txt  # here
    says: |
      3:10 hint [macos-or-linux] `sed -i` needs a `''` after it on macOS, and fails with one on Linux. Write `sed -i.bak`, and remove the `.bak` file.
  - text: |
      steps:
        - id: a
          run: sed -i '' s/a/b/ notes.txt  # here
    says: |
      3:10 hint [macos-or-linux] `sed -i` needs a `''` after it on macOS, and fails with one on Linux. Write `sed -i.bak`, and remove the `.bak` file.
  - text: |
      steps:
        - id: a
          run: timeout 20 backups list  # here
    says: |
      3:10 hint [macos-or-linux] `timeout` works on Linux, and not on macOS. For both, use `timeout_ms:` on the step, or on the loop or `parallel` that holds it.
  - text: |
      steps:
        - id: a
          run: bash -c 'mapfile -t rows'  # here
    says: |
      3:19 hint [macos-or-linux] `mapfile` needs Bash 4, and macOS has Bash 3.2. Use a `while read -r` loop.

command-not-run:
  - text: |
      steps:
        - id: a
          pipeline: llm.invoke --prompt "$(cat prompt.txt)" --provider http  # here
    says: |
      3:36 warning [command-not-run] No shell runs this `$(…)`, so it is sent as typed. Run the command in an earlier step, and give this one its output with `stdin: $step.stdout`.
  - text: |
      steps:
        - id: a
          pipeline: llm.invoke --prompt "`cat prompt.txt`" --provider http  # here
    says: |
      3:36 warning [command-not-run] No shell runs this command in backticks, so it is sent as typed. Run the command in an earlier step, and give this one its output with `stdin: $step.stdout`.
  - text: |
      steps:
        - id: a
          pipeline: exec echo "$(date)"  # here
    says: |
      3:26 warning [command-not-run] No shell runs this `$(…)`, so it is sent as typed. Use `exec --shell '…'`.
  - text: |
      steps:
        - id: a
          pipeline: openclaw.invoke --tool message --action send --args-json '{"message":"$(date)"}'  # here
    says: |
      3:85 warning [command-not-run] No shell runs this `$(…)`, so it is sent as typed. Run the command in an earlier step, and put `$step.stdout` in the `args` of a `tool:` step.
  - text: |
      steps:
        - id: a
          run: wc -l
          stdin: $(cat notes.txt)  # here
    says: |
      4:12 warning [command-not-run] No shell runs this `$(…)`, so it is sent as typed. Run the command in an earlier step, and put `$step.stdout` here.
  - text: |
      steps:
        - id: a
          approval: {prompt: "Send the report of $(date +%F)?", items: [7]}  # here
    says: |
      3:44 warning [command-not-run] No shell runs this `$(…)`, so it is sent as typed. Run the command in an earlier step, and give this one its output with `stdin: $step.stdout`.

lost-shell-state:
  - text: |
      steps:
        - {id: tag, run: VERSION=$(git describe)}
        - id: ship
          run: deploy "$VERSION"  # here
    says: |
      4:18 warning [lost-shell-state] Each step has a shell of its own, so `VERSION` from `tag` is empty here. Print the value there, and read it through `env:` or `stdin:`.
  - text: |
      steps:
      - {id: a, run: export n=1; echo $n}
      - {id: b, run: y $n}  # here
    says: |
      3:18 warning [lost-shell-state] Each step has a shell of its own, so `n` from `a` is empty here. Print the value there, and read it through `env:` or `stdin:`.
  - text: |
      steps:
      - {id: a, run: mkdir -p out && cd out}  # here
      - {id: b, run: y}
    says: |
      2:32 warning [lost-shell-state] Each step has a shell of its own, so this `cd` is lost. Write `cwd:`.

stream-by-path:
  - text: |
      steps:
        - id: warn
          run: echo careful >/dev/stderr  # here
    says: |
      3:24 warning [stream-by-path] On Linux this fails with "No such device or address". Write `>&2`.
  - text: |
      steps:
      - id: a
        run: cat /dev/stdin  # here
    says: |
      3:12 warning [stream-by-path] On Linux this fails with "No such device or address". Write `-`.
  - text: |
      steps:
      - id: a
        run: x >/dev/stdout  # here
    says: |
      3:11 warning [stream-by-path] On Linux this fails with "No such device or address". Write `>&1`.

pasted-into-shell:
  - text: |
      steps:
        - {id: mail, run: inbox last --json}
        - id: say
          run: notify "$mail.json.subject"  # here
    says: |
      4:18 warning [pasted-into-shell] `$mail.json.subject` is pasted in as code, so a quote in it breaks the step and `$(…)` in it runs. Set `env: {MAIL_SUBJECT: $mail.json.subject}` and write `${MAIL_SUBJECT}`.
    fixed: ['MAIL_SUBJECT: $mail.json.subject', notify "$MAIL_SUBJECT"]
  - text: |
      args: {n: {default: x}}
      steps:
      - id: a
        run: |
          x 'a ${n}' "${n}s"  # here
          y ${n}
    says: |
      5:10 warning [pasted-into-shell] `${n}` is pasted in as code, so a quote in it breaks the step and `$(…)` in it runs. Write `'a '"$LOBSTER_ARG_N"` in place of `'a ${n}'`.
      5:17 warning [pasted-into-shell] `${n}` is pasted in as code, so a quote in it breaks the step and `$(…)` in it runs. Write `${LOBSTER_ARG_N}`.
      6:7 warning [pasted-into-shell] `${n}` is pasted in as code, so a quote in it breaks the step and `$(…)` in it runs. Write `"$LOBSTER_ARG_N"`.
    fixed: ['x ''a ''"$LOBSTER_ARG_N" "${LOBSTER_ARG_N}s"  # here', y "$LOBSTER_ARG_N"]
  - text: |
      args: {flags: {default: -a -b}}
      steps:
      - id: a
        run: ls ${flags}  # here
    says: |
      4:11 warning [pasted-into-shell] `${flags}` is pasted in as code, so a quote in it breaks the step and `$(…)` in it runs. Write `"$LOBSTER_ARG_FLAGS"`.
    fixed: ['ls ${flags}']
  - text: |
      args: {n: {default: 1}}
      steps:
      - id: a
        run: x ${n}  # here
    says: |
      4:10 hint [pasted-into-shell] `${n}` is pasted in as code, so a quote in it breaks the step and `$(…)` in it runs. Write `"$LOBSTER_ARG_N"`.
  - text: |
      steps:
      - {id: a, run: x}
      - id: b
        run: y $a.json[0]  # here
    says: |
      4:10 error [bracket-index] The `[…]` is left after the whole value. Write `$a.json.0`.
      4:10 warning [pasted-into-shell] `$a.json` is pasted in as code, so a quote in it breaks the step and `$(…)` in it runs. Set `env: {VALUE: $a.json}` and write `"$VALUE"`.
  - text: |
      args: {a_b: {default: x}, A_B: {default: y}}
      steps:
      - id: a
        run: echo ${a_b}  # here
    says: |
      4:13 warning [pasted-into-shell] `${a_b}` is pasted in as code, so a quote in it breaks the step and `$(…)` in it runs. Set `env: {VALUE: "${a_b}"}` and write `"$VALUE"`.
    fixed: ['run: echo ${a_b}']

pasted-into-pipeline:
  - text: |
      args: {text: {default: hi}}
      steps:
        - id: ask
          pipeline: llm.invoke --prompt '${text}' --provider http  # here
    says: |
      4:36 warning [pasted-into-pipeline] `${text}` is pasted in unescaped, so a quote in it breaks the stage. Pass it in `stdin:`.
  - text: |
      args: {n: {default: x}}
      steps:
      - id: a
        pipeline: exec x ${n}  # here
    says: |
      4:20 warning [pasted-into-pipeline] `${n}` is pasted in unescaped, so a quote in it breaks the stage. Read it from a variable in `exec --shell`.

bad-stage:
  - text: |
      steps:
        - id: big
          pipeline: exec --json cat mail.json | where size > 10  # here
    says: |
      3:43 error [bad-stage] `where` fails: it needs one word such as `size>=10`. Put a test with spaces in quotes.
  - text: |
      steps:
      - id: a
        pipeline: exec a || exec b  # here
    says: |
      3:21 error [bad-stage] The pipeline fails. There is no command before this `|`. For a shell's `||`, use `exec --shell '…'`.
  - text: |
      steps:
      - id: a
        pipeline: openclaw.invoke --tool t  # here
    says: |
      3:13 error [bad-stage] `openclaw.invoke` fails: it needs `--action`.
  - text: |
      steps:
      - id: a
        pipeline: template --text '{{a | shout}}'  # here
    says: |
      3:29 error [bad-stage] `template` fails: there is no filter `shout`.
  - text: |
      steps:
      - id: a
        pipeline: openclaw.invoke --tool t --action a --args-json nope  # here
    says: |
      3:49 error [bad-stage] `openclaw.invoke` fails: `--args-json` is not JSON. Put it in single quotes.
  - text: |
      steps:
      - id: a
        pipeline: exec x | pick  # here
    says: |
      3:22 error [bad-stage] `pick` fails: it needs a word after it. Field names, joined by commas.

misspelt-stage:
  - text: |
      steps:
        - id: ids
          pipeline: exec seq 5 | dedup  # here
    says: |
      3:28 warning [misspelt-stage] `dedup` is not a stage. Did you mean `dedupe`? For a program, use `exec`.
      3:28 error [program-as-stage] `dedup` is not a Lobster stage, so the step fails with "Unknown command". To run a program, write `exec --stdin raw --shell dedup`.
  - text: |
      steps:
      - id: a
        pipeline: tool | wehre n=1  # here
    says: |
      3:13 error [program-as-stage] `tool` is not a Lobster stage, so the step fails with "Unknown command". To run a program, write `exec --shell tool`.
      3:20 warning [misspelt-stage] `wehre` is not a stage. Did you mean `where`? For a program, use `exec`.
      3:20 error [program-as-stage] `wehre` is not a Lobster stage, so the step fails with "Unknown command". To run a program, write `exec --stdin raw --shell 'wehre n=1'`.
    fixed: ['pipeline: tool | wehre n=1']

ignored-flag:
  - text: |
      steps:
        - id: top
          pipeline: exec seq 5 | head --limit 2  # here
    says: |
      3:33 error [ignored-flag] `head` ignores `--limit`. Did you mean `--n`?
  - text: |
      steps:
      - id: a
        pipeline: exec gh pr list --limit 5  # here
    says: |
      3:29 error [ignored-flag] `exec` keeps `--limit` from the program. Use `exec --shell '…'`.
  - text: |
      steps:
      - id: a
        pipeline: sort --desc id  # here
    says: |
      3:18 error [ignored-flag] `--desc` is on whatever follows, and `id` is lost. Remove it.
  - text: |
      steps:
      - id: a
        pipeline: openclaw.invoke --tool t --action a --dry-run  # here
    says: |
      3:49 error [ignored-flag] The gateway ignores `--dry-run` and runs the tool. Remove the step.
  - text: |
      steps:
      - id: a
        pipeline: exec gh pr list --json  # here
    says: |
      3:29 warning [ignored-flag] `exec` takes this `--json` for itself. For the program, use `exec --shell '…'`.
  - text: |
      steps:
      - id: a
        pipeline: exec x | sort --colour red  # here
    says: |
      3:27 error [ignored-flag] `sort` ignores `--colour`. It takes --key, --desc.
  - text: |
      steps:
      - id: a
        pipeline: exec x | json --colour red  # here
    says: |
      3:27 error [ignored-flag] `json` ignores `--colour`. It takes no flags.
  - text: |
      steps:
      - id: a
        pipeline: exec x | sort --keys id  # here
    says: |
      3:27 error [ignored-flag] `sort` ignores `--keys`. Did you mean `--key`?

ignored-word:
  - text: |
      steps:
        - id: top
          pipeline: exec seq 5 | head 2  # here
    says: |
      3:33 error [ignored-word] `head` ignores `2`. Write `--n 2`.
    fixed: [head --n 2]
  - text: |
      steps:
      - id: a
        pipeline: sort id | head -n 3  # here
    says: |
      3:18 error [ignored-word] `sort` ignores `id`. Write `--key id`.
      3:28 error [ignored-word] `head` ignores `-n 3`. Write `--n 3`.
    fixed: [sort --key id | head --n 3]
  - text: |
      steps:
      - id: a
        pipeline: pick a b  # here
    says: |
      3:20 error [ignored-word] `pick` ignores `b`. Quote words that belong together.
  - text: |
      steps:
      - id: a
        pipeline: exec a && b  # here
    says: |
      3:20 error [ignored-word] With no shell, `&&` is a plain argument. Use `exec --shell '…'`.
  - text: |
      steps:
      - id: a
        pipeline: exec x | json \ | head  # here
    says: |
      3:27 hint [ignored-word] A pipeline needs no `\` to go on. Remove it.

dropped-input:
  - text: |
      steps:
        - {id: mails, run: inbox list}
        - id: count
          stdin: $mails.stdout
          pipeline: exec --json jq length  # here
    fixed: [exec --stdin raw --json jq length]
    says: |
      5:15 error [dropped-input] `exec` drops its input. Add `--stdin json` or `--stdin raw`.
  - text: |
      steps:
        - {id: text, run: inbox last}
        - id: ask
          stdin: $text.stdout
          pipeline: openclaw.invoke --tool llm-task --action json  # here
    says: |
      5:15 error [dropped-input] `openclaw.invoke` drops its input. Add `--each --item-key input`.
      5:15 error [model-call] `llm-task` fails without a `prompt`. Add one, as text, to its args.
  - text: |
      steps:
      - id: a
        pipeline: exec seq 2 | exec sort  # here
    fixed: [exec --stdin raw sort]
    says: |
      3:26 warning [dropped-input] `exec` drops its input. Add `--stdin json` or `--stdin raw`.
  - text: |
      steps:
      - id: a
        pipeline: exec x | state.get k  # here
    says: |
      3:22 warning [dropped-input] `state.get` drops its input. Remove what feeds it.

text-as-items:
  - text: |
      steps:
        - {id: list, run: inbox list --json}
        - id: ids
          stdin: $list.stdout  # here
          pipeline: pick id
    says: |
      4:12 warning [text-as-items] `pick` gets the whole output as one item. Write `$list.json`.

spawned-session:
  - text: |
      steps:
        - id: a
          pipeline: openclaw.invoke --tool sessions_spawn --action json  # here
    says: |
      3:15 hint [spawned-session] `sessions_spawn` does not wait for the agent's answer. To give an agent a task, write `pipeline: openclaw.agent --agent main --prompt '…'`.
      3:31 warning [denied-tool] The call gets HTTP 404. A gateway denies `sessions_spawn` over HTTP unless its `gateway.tools.allow` lists it.
  - text: |
      steps:
        - id: a
          action: json
          tool: sessions_spawn  # here
    says: |
      4:5 error [tool-step] Lobster has no `tool` steps and refuses the whole file. Write `pipeline: openclaw.invoke --tool sessions_spawn …`.
      4:11 warning [denied-tool] The call gets HTTP 404. A gateway denies `sessions_spawn` over HTTP unless its `gateway.tools.allow` lists it.
      4:11 hint [spawned-session] `sessions_spawn` does not wait for the agent's answer. To give an agent a task, write `pipeline: openclaw.agent --agent main --prompt '…'`.

approval-value:
  - text: |
      steps:
        - id: sync
          run: inbox sync
          approval: no  # here
    says: |
      4:5 warning [gate-after-the-act] Lobster runs `inbox` first and asks afterwards, so rejecting stops nothing. Put the gate in a step before this one.
      4:15 error [approval-value] The run pauses here and asks "no". For no gate, write `false`.
  - text: |
      steps:
      - {id: a, run: x, approval: 1}  # here
    says: |
      2:29 error [approval-value] With this value there is no gate. Write `required` or a prompt.
  - text: |
      steps:
      - {id: a, run: x, approval: yes}  # here
    says: |
      2:19 warning [gate-after-the-act] Lobster runs `x` first and asks afterwards, so rejecting stops nothing. Put the gate in a step before this one.
      2:29 warning [approval-value] The approver is asked "yes". Write `required` or a question.

gate-fails-open:
  - text: |
      steps:
        - id: review
          run: inbox list
          approval: Delete them?
          on_error: continue  # here
        - {id: delete, run: inbox delete}
    says: |
      5:5 error [gate-fails-open] If this step fails, nobody is asked and `delete` still runs. Remove `on_error` here. Or give `delete`, on line 6, `when: $review.approved`.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: g, approval: true, when: $a.json}
      - {id: b, run: y}  # here
    says: |
      3:11 hint [gate-shows-nothing] On OpenClaw the approver sees only the prompt. Add `stdin: $a.json`, or for plain text `stdin: $a.stdout` and `pipeline: head`.
      4:3 warning [gate-fails-open] If `g` is skipped, nobody is asked and this step still runs. Give it `when: $g.approved`.
  - text: |
      steps:
      - {id: g, approval: true, on_error: continue}  # here
      - {id: b, run: y}
    says: |
      2:11 hint [gate-shows-nothing] On OpenClaw the approver sees only the prompt. Add `items` under `approval`.
      2:27 warning [gate-fails-open] If this step fails, nobody is asked and `b` still runs. Remove `on_error` here. Or give `b`, on line 3, `when: $g.approved`.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: g, run: x, approval: true, when: $a.json, on_error: continue}  # here
      - {id: b, run: y, when: $a.json}
    says: |
      3:50 error [gate-fails-open] If this step fails, nobody is asked and `b` still runs. Remove `on_error` here. Or give `b`, on line 4, `when: $g.approved`.

gate-after-the-act:
  - text: |
      steps:
        - {id: build, run: site build}
        - id: publish
          run: site publish
          approval: required  # here
    says: |
      5:5 warning [gate-after-the-act] Lobster runs `site` first and asks afterwards, so rejecting stops nothing. Put the gate in a step before this one.

gate-shows-nothing:
  - text: |
      steps:
        - {id: list, run: inbox list --json}
        - {id: review, approval: required}  # here
    says: |
      3:18 hint [gate-shows-nothing] On OpenClaw the approver sees only the prompt. Add `stdin: $list.json`, or for plain text `stdin: $list.stdout` and `pipeline: head`.
  - text: |
      steps:
      - {id: a, approval: true}  # here
    says: |
      2:11 hint [gate-shows-nothing] On OpenClaw the approver sees only the prompt. Add `items` under `approval`.

gate-needs-a-name:
  - text: |
      steps:
        - id: review
          run: echo '["v1.1"]'
          approval:
            prompt: Release it?
            required_approver: lead  # here
    says: |
      6:7 warning [gate-needs-a-name] OpenClaw's `lobster` tool cannot say who approves, so this gate cannot be passed through it. Remove `required_approver`, or resume with Lobster's own command and a name in LOBSTER_APPROVAL_APPROVED_BY, and add `# lobster-nb: ignore gate-needs-a-name` here.
  - text: |
      steps:
      - {id: a, approval: {items: [1], requireDifferentApprover: true}}  # here
      - {id: b, approval: {items: [1], require_different_approver: false, initiated_by: ops}}
    says: |
      2:34 warning [gate-needs-a-name] OpenClaw's `lobster` tool cannot say who approves, so this gate cannot be passed through it. Remove `requireDifferentApprover`, or resume with Lobster's own command and a name in LOBSTER_APPROVAL_APPROVED_BY, and add `# lobster-nb: ignore gate-needs-a-name` here.

gate-in-pipeline:
  - text: |
      steps:
        - id: list
          pipeline: exec seq 3 | approve  # here
    says: |
      3:28 error [gate-in-pipeline] `approve` cannot pause here, so the run fails. Use a step with `approval:`.
  - text: |
      steps:
      - {id: a, run: x}
      - {id: b, for_each: $a.json, steps: [{id: s, pipeline: ask --prompt p}]}  # here
    says: |
      3:56 error [gate-in-pipeline] `ask` cannot pause here, so the run fails. Use a step with `input:`.

needs-input:
  - text: |
      steps:
        - id: choose
          pipeline: ask --prompt 'Which one?'  # here
    lobster: 2026.9.13
    says: |
      3:15 warning [needs-input] Before OpenClaw 2026.10.10, its tool refuses a pause for input. There, use `approval`, or take the value as an arg.
  - text: |
      steps:
      - {id: a, input: {prompt: p, responseSchema: {type: object}}}  # here
    lobster: 2026.9.13
    says: |
      2:11 warning [needs-input] Before OpenClaw 2026.10.10, its tool refuses a pause for input. There, use `approval`, or take the value as an arg.

# The rows that only an older Lobster meets are in tests/openclaw/test_versions.py.
lobster-version:
  - text: |
      steps:
        - id: ask
          pipeline: llm.invoke --prompt 'Name a colour.'  # here
    lobster: 2026.9.13
    says: |
      3:15 warning [lobster-version] On Lobster 2026.9.13, `llm.invoke`, `llm_task.invoke` and `email.triage --llm` fail through the gateway. Ask the model in a `tool: llm-task` step. Or use OpenClaw 2026.10.10 or later, and say so with `--lobster 2026.9.16`.

sub-workflow:
  - text: |
      steps:
        - id: child
          workflow: missing.lobster  # here
    says: |
      3:15 error [sub-workflow] The run fails here: missing.lobster: file not found.
  - text: |
      steps:
      - {id: a, workflow: gated.lobster}  # here
    says: |
      2:21 error [sub-workflow] The run fails here: gated.lobster has a gate, and a sub-workflow cannot pause. Move the gate here.
  - text: |
      steps:
      - {id: a, workflow: flow.lobster}  # here
    says: |
      2:21 error [sub-workflow] The run fails here: flow.lobster would run inside itself.
  - text: |
      steps:
      - {id: a, workflow: broken.lobster}  # here
    says: |
      2:21 error [sub-workflow] The run fails here: broken.lobster, line 1: `steps` should not be empty.
  - text: |
      steps:
      - {id: a, workflow: holds-gated.lobster}  # here
    says: |
      2:21 error [sub-workflow] The run fails here: gated.lobster has a gate, and a sub-workflow cannot pause. Move the gate here.

denied-tool:
  - text: |
      steps:
        - id: tell
          pipeline: openclaw.invoke --tool sessions_send --action send  # here
    says: |
      3:31 warning [denied-tool] The call gets HTTP 404. A gateway denies `sessions_send` over HTTP unless its `gateway.tools.allow` lists it.

model-call:
  - text: |
      steps:
        - id: ask
          pipeline: openclaw.invoke --tool llm-task --action json --args-json '{"input":"hi"}'  # here
    says: |
      3:15 error [model-call] `llm-task` fails without a `prompt`. Add one, as text, to its args.
  - text: |
      steps:
        - id: ask
          tool: llm-task  # here
          action: json
          args: {prompt: Sum up, schema: '{"type":"object"}'}
    says: |
      3:5 error [tool-step] Lobster has no `tool` steps and refuses the whole file. Write `pipeline: openclaw.invoke --tool llm-task …`.
      3:11 error [model-call] `llm-task` checks nothing unless `schema` is a mapping. Write it with no quotes round it: {"type":"object"}
  - text: |
      steps:
        - id: ask
          pipeline: llm.invoke --provider pi  # here
    says: |
      3:15 error [model-call] `llm.invoke` fails without a prompt, even if it has input. Add `--prompt '…'`.

idle-cost-limit:
  - text: |
      cost_limit: {max_usd: 1, action: stop}  # here
      steps:
        - id: ask
          pipeline: openclaw.invoke --tool llm-task --action json --args-json '{"prompt":"Sum up"}'
    says: |
      1:1 error [idle-cost-limit] `llm-task` reports no usage, so this limit never counts its calls. Remove it, and bound the calls with `maxTokens` in their args and `head --n` before a loop.

code-syntax:
  - text: |
      steps:
        - id: count
          run: |
            python3 - <<'PY'
            for n in range(3)  # here
                print(n)
            PY
    says: |
      5:26 error [code-syntax] `python3` cannot read this code, so it runs none of it: expected ':'.
  - text: |
      steps:
      - id: a
        run: jq '.[] | select(.to == $who)'  # here
    says: |
      3:12 error [code-syntax] `jq` cannot read this code, so it runs none of it: $who is not defined. Pass it with `--arg who VALUE`.
  - text: |
      steps:
      - id: a
        run: node -e 'console.log(1))'  # here
    says: |
      3:31 error [code-syntax] `node` cannot read this code, so it runs none of it: Unexpected token ')'.

stdin-not-read:
  - text: |
      steps:
        - id: list
          run: inbox list
        - id: count
          stdin: $list.stdout
          run: |
            python3 - <<'PY'  # here
            import sys; print(len(sys.stdin.read()))
            PY
    says: |
      7:7 error [stdin-not-read] `python3` reads the here-document in place of the step's `stdin`, so the data never arrives. Put the script in a file, or pass it as an argument, as in `python3 -c '…'`.

quoted-variable:
  - text: |
      args: {to: {default: ops}}
      steps:
        - id: tell
          run: notify '$LOBSTER_ARG_TO'  # here
    says: |
      4:18 error [quoted-variable] The shell expands nothing in single quotes, so `notify` gets the text `$LOBSTER_ARG_TO`. Write `"$LOBSTER_ARG_TO"` in place of `'$LOBSTER_ARG_TO'`.

shell-syntax:
  - text: |
      steps:
        - id: say
          run: |
            echo 'unclosed  # here
    says: |
      4:12 error [shell-syntax] This quote is never closed, so the step fails with a syntax error. Close it.
  - text: |
      steps:
        - id: say
          run: |
            if true; then  # here
              echo yes
    says: |
      4:7 error [shell-syntax] The shell cannot read this text, so the step fails. Look for a missing `fi`, `done`, `then` or `)`.

quoted-value:
  - text: |
      steps:
        - id: urgent
          pipeline: exec --json --shell 'inbox list' | where 'priority=="high"'  # here
    says: |
      3:56 error [quoted-value] The quotes are a part of the value, so no item equals it. Write `where priority==high`.
    fixed: ["where priority==high"]

any-response-passes:
  - text: |
      steps:
        - id: ask
          input:
            prompt: Pay?
            responseSchema: {type: object, properties: {pay: {type: boolean}}, required: [pay]}
        - id: pay
          run: bank pay
          when: $ask.response.pay != null  # here
    says: |
      8:11 error [any-response-passes] Every response that `ask` accepts meets this, so the step runs whatever is answered. Test the value, as in `$ask.response.pay == true`.
