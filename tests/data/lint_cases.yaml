# For each rule, workflows that it must report on the line marked `# here`. The first is its example
# in docs/lint-rules.md. A `fixed` list gives the lines that `--fix` must leave in the file.
syntax:
  - |
    steps:
      - id: post
        run: curl -d '{  # here
          "text": "hi"
        }' example.org
invalid:
  - |
    steps:
      - id: fetch
        run: inbox list
        retry: 3  # here
  - "steps: [{id: a, run: x, timeout_ms: '1'},\n  {id: a, run: y}]  # here"
pasted-character:
  - |
    steps:
      - id: say
        run: echo “good morning”  # here
  - "steps:\n- id: a\n  run: ls\u00a0-l  # here"
  - "steps:\n- id: a\n  run: inbox list –json  # here"
yaml-tag:
  - text: |
      steps:
        - {id: scan, run: inbox list --json}
        - id: rest
          run: echo nothing new
          when: ! $scan.json.0  # here
    fixed: ['when: "! $scan.json.0"']
  - text: "steps:\n- {id: a, run: x}\n- id: b\n  run: y\n  when: !$a.json  # here"
    fixed: ['when: "!$a.json"']
cut-by-comment:
  - |
    steps:
      - id: close
        run: notify "closed #12"  # here
secret-in-file:
  - |
    env:
      API_TOKEN: sk-not-a-real-1  # here
    steps: [{id: fetch, run: inbox list}]
  - "steps:\n- id: a\n  run: |\n    curl -H 'Authorization: Bearer abc123def' x  # here"
program-as-stage:
  - text: |
      steps:
        - id: fetch
          pipeline: inbox list --json | head  # here
    fixed: ["pipeline: exec --json --shell 'inbox list --json' | head"]
bare-arg:
  - text: |
      args: {city: {default: Oslo}}
      steps:
        - id: say
          run: echo $city  # here
    fixed: ['run: echo "$LOBSTER_ARG_CITY"  # here']
  - text: "args: {a_b: {default: 1}, A_B: {default: 2}}\nsteps:\n- id: a\n  run: echo $a_b  # here"
    fixed: ["a_b: ${a_b}"]
prompt-beside-approval:
  - text: |
      steps:
        - id: review
          run: inbox list
          approval: required
          prompt: Go on?  # here
    fixed: ["      prompt: Go on?", "# here"]
tool-step:
  - text: |
      steps:
        - id: ask
          tool: llm-task  # here
          args: {prompt: Say hello}
    fixed: ["openclaw.invoke --tool llm-task --action json"]
unknown-key:
  - text: |
      steps:
        - id: slow
          run: inbox sync
          timeoutMs: 5000  # here
    fixed: ["timeout_ms: 5000"]
  - text: "steps:\n- id: a\n  run: x\n  timeoutMs: soon  # here"
    fixed: ["timeoutMs: soon"]
  - "steps:\n- id: a\n  run: x\n  retry: {attempts: 2}  # here"
  - "steps:\n- id: a\n  run: x\n  approval: {message: Go}  # here"
  - "steps:\n- id: a\n  run: x\n  depends_on: [b]  # here"
  - "args:\n  a: {defualt: 1}  # here\nsteps: [{id: a, run: x}]"
  - "on_error: continue  # here\nsteps: [{id: a, run: x}]"
  - "base: &b {cwd: x}\nsteps:\n- id: a\n  run: x\n  <<: *b  # here"
misplaced-key:
  - |
    steps:
      - id: both
        parallel:
          branches:
            - {id: mail, run: inbox sync, when: false}  # here
  - "steps:\n- {id: a, run: x}\n- id: l\n  for_each: $a.json\n  steps:\n  - {id: s, run: y, retry: {max: 2}}  # here"
  - "steps:\n- id: a\n  run: x\n  batch_size: 2  # here"
  - "steps:\n- id: a\n  run: x\n  command: y  # here"
arg-without-default-key:
  - text: |
      args:
        city: Oslo  # here
      steps: [{id: say, run: echo "$LOBSTER_ARG_CITY"}]
    fixed: ['city: {default: "Oslo"}']
  - "args: [a, b]  # here\nsteps: [{id: a, run: x}]"
unknown-arg:
  - |
    args: {city: {default: Oslo}}
    steps:
      - id: say
        run: echo "$LOBSTER_ARG_CTIY"  # here
  - "args: {maxItems: {default: 1}}\nsteps:\n- id: a\n  run: x \"$LOBSTER_ARG_MAX_ITEMS\"  # here"
  - "args: {city: {default: 1}}\nsteps:\n- id: a\n  run: x \"$LOBSTER_ARG_city\"  # here"
  - "args: {city: {default: 1}}\nsteps:\n- id: a\n  run: x \"$CITY\"  # here"
  - "args: {city: {default: 1}}\nsteps:\n- id: a\n  run: x '${cty}'  # here"
  - "steps:\n- id: a\n  run: x\n  stdin: ${city}  # here"
  - "args: {city: {default: 1}}\nsteps:\n- id: a\n  run: x \"$LOBSTER_ARGS_CITY\"  # here"
arg-value:
  - |
    args:
      filter: {default: {unread: true}}  # here
    steps: [{id: fetch, run: inbox list "$LOBSTER_ARG_FILTER"}]
  - "args:\n  a: {default: null}  # here\nsteps: [{id: a, run: x $LOBSTER_ARG_A}]"
  - "args:\n  a: {description: x}  # here\nsteps: [{id: a, run: x $LOBSTER_ARG_A}]"
invented-variable:
  - |
    steps:
      - {id: build, run: make}
      - id: ship
        run: deploy "$LOBSTER_STEP_BUILD_STDOUT"  # here
  - "steps:\n- {id: a, run: x}\n- id: b\n  run: y $STEP_A_STDOUT  # here"
  - "steps:\n- {id: fetch, run: x}\n- id: b\n  run: y \"$fetch\"  # here"
dropped-env:
  - text: |
      env:
        VERSION: 1.10  # here
      steps: [{id: build, run: make}]
    fixed: ['VERSION: "1.10"']
  - "steps:\n- id: a\n  run: x\n  env: [A=1]  # here"
variable-not-expanded:
  - text: |
      args: {city: {default: Oslo}}
      steps:
        - id: say
          run: weather
          env:
            CITY: $LOBSTER_ARG_CITY  # here
    fixed: ["CITY: ${city}"]
  - text: "args: {n: {default: 1}}\nsteps:\n- id: a\n  pipeline: exec seq 3 | head --n $n  # here"
    fixed: ["--n ${n}"]
  - "env:\n  PATH: $HOME/bin:${PATH}  # here\nsteps: [{id: a, run: x}]"
  - "steps:\n- id: a\n  run: x\n  cwd: ~/work  # here"
  - "steps:\n- id: a\n  pipeline: exec ls $HOME  # here"
unknown-step:
  - |
    steps:
      - {id: fetch, run: inbox list}
      - id: count
        run: wc -l
        stdin: $fecth.stdout  # here
  - "steps:\n- id: a\n  run: echo '$b.json.x'  # here\n- {id: b, run: x}"
  - "steps:\n- {id: a, run: x}\n- {id: l, for_each: $a.json, steps: [{id: s, run: y}]}\n- {id: z, run: y, stdin: $s.json}  # here"
  - "steps:\n- {id: a, run: x}\n- {id: l, for_each: $a.json, steps: [{id: s, run: y}]}\n- {id: z, run: y, when: $item.json}  # here"
  - "steps:\n- id: p\n  parallel:\n    branches:\n    - {id: x, run: x}\n    - {id: y, run: y, stdin: $x.json}  # here"
  - "steps:\n- {id: a, run: x}\n- {id: b, run: y, stdin: $a}  # here"
  - "steps:\n- {id: a, run: x, approval: true, when: $a.approved}  # here"
unknown-field:
  - |
    steps:
      - {id: build, run: make}
      - id: ship
        run: deploy
        when: $build.exitCode == 0  # here
  - "steps:\n- {id: a, run: x}\n- {id: b, run: y, when: $a.approved}  # here"
  - "steps:\n- {id: a, run: x}\n- {id: b, run: y, when: $a.error}  # here"
  - "steps:\n- {id: a, run: x}\n- {id: b, run: y, when: $a.json.length > 0}  # here"
  - "steps:\n- {id: a, run: x}\n- {id: l, for_each: $a.json, steps: [{id: s, run: y, stdin: $item.name}]}  # here"
  - "steps:\n- {id: a, approval: true}\n- {id: b, run: y, stdin: $a.json}  # here"
  - "steps:\n- {id: row, run: x}\n- {id: b, run: \"jq -n --argjson row 1 '$row.name'\"}  # here"
unreadable-name:
  - |
    steps:
      - {id: 收集, run: inbox list}
      - id: sort
        run: inbox sort
        stdin: $收集.stdout  # here
  - "args: {城市: {default: 北京}}\nsteps:\n- id: a\n  run: weather ${城市}  # here"
bracket-index:
  - text: |
      steps:
        - {id: scan, run: inbox list --json}
        - id: report
          run: notify
          when: $scan.json[0].tags[1] == "x"  # here
    fixed: ["$scan.json.0.tags.1 =="]
braced-reference:
  - text: |
      steps:
        - {id: fetch, run: inbox count --json}
        - id: say
          run: echo "${fetch.json.n}"  # here
    fixed: ["FETCH_N: $fetch.json.n", 'echo "$FETCH_N"']
reference-not-expanded:
  - |
    steps:
      - {id: list, run: inbox count --json}
      - id: review
        approval: Send $list.json.n mails?  # here
        stdin: $list.json
  - "args: {x: {}}\nsteps:\n- id: a\n  run: y\n  stdin: [\"${x}\"]  # here"
  - "steps:\n- {id: a, run: x}\n- {id: b, run: y, cwd: $a.stdout}  # here"
foreign-template:
  - text: |
      args: {city: {default: Oslo}}
      steps:
        - id: say
          run: echo {{ args.city }}  # here
    fixed: ['echo "$LOBSTER_ARG_CITY"']
  - text: "args: {c: {default: 1}}\nsteps:\n- id: a\n  run: x \"${{ inputs.c }}\" '{{c}}' $args.c  # here"
    fixed: ['x "$LOBSTER_ARG_C" "$LOBSTER_ARG_C" "$LOBSTER_ARG_C"']
  - text: "steps:\n- {id: a, run: x}\n- {id: b, run: y, stdin: '{{ steps.a.stdout }}'}  # here"
    fixed: ['stdin: "$a.stdout"']
  - "steps:\n- {id: a, run: x}\n- id: b\n  run: y\n  stdin: {{ a.output }}  # here"
  - "args: {c: {}}\nsteps:\n- {id: a, run: x, approval: 'To {{c}}?'}  # here"
  - "steps:\n- {id: a, run: 'x {% if fast %}-f{% endif %}'}  # here"
  - text: "steps:\n- {id: a, run: x}\n- {id: b, run: y, stdin: $(steps.a.stdout)}  # here"
    fixed: [$a.stdout]
  - text: "args: {c: {default: 1}}\nsteps:\n- id: a\n  run: x $(params.c)  # here"
    fixed: ['x "$LOBSTER_ARG_C"']
  - "steps:\n- {id: a, run: x}\n- {id: b, run: 'y $(a.json.id)'}  # here"
  - "args: {day: {default: 1}}\nsteps:\n- id: a\n  run: x report_{day}.md  # here"
  - "args: {day: {default: 1}}\nsteps:\n- id: a\n  run: x %day%  # here"
  - "args: {day: {default: 1}}\nsteps:\n- id: a\n  run: x '<%= day %>'  # here"
  - "steps:\n- id: a\n  run: x ${env.HOME}  # here"
  - "steps:\n- id: a\n  run: x $env.API_KEY  # here"
  - "steps:\n- id: a\n  run: x ${{ secrets.API_KEY }}  # here"
bad-condition:
  - |
    args: {publish: {default: true}}
    steps:
      - id: ship
        run: deploy
        when: ${publish} == true  # here
  - "steps:\n- {id: a, run: x}\n- {id: b, run: y, when: $a.json and $a.stdout}  # here"
  - "steps:\n- {id: b, run: y, when: 1}  # here"
  - "steps:\n- {id: b, run: y, when: yes}  # here"
constant-condition:
  - |
    steps:
      - {id: check, run: echo yes}
      - id: act
        run: deploy
        when: $check.stdout == "yes"  # here
  - "steps:\n- {id: a, run: x}\n- {id: b, run: y, when: $a.stdout == 0}  # here"
  - "steps:\n- {id: a, approval: true}\n- {id: b, run: y, when: $a.approved == 'true'}  # here"
  - "steps:\n- {id: a, run: x}\n- {id: b, run: y, when: $a.skipped == false}  # here"
  - "steps:\n- {id: a, run: x}\n- {id: b, run: y, when: $a.json > high}  # here"
  - "steps:\n- {id: a, run: x}\n- {id: b, run: y, when: $a.json == 1 && $a.json == 2}  # here"
rejection-branch:
  - |
    steps:
      - {id: review, run: inbox list, approval: true}
      - id: notify
        run: echo rejected
        when: "!$review.approved"  # here
  - "steps:\n- {id: a, approval: true}\n- {id: b, run: y, when: $a.approved == false}  # here"
  - "steps:\n- {id: a, approval: true}\n- {id: b, run: y, when: true && $a.approved != true}  # here"
loop-over-text:
  - |
    steps:
      - {id: list, run: inbox list --json}
      - id: each
        for_each: $list.stdout  # here
        steps: [{id: send, run: notify}]
stage-in-shell:
  - text: |
      steps:
        - id: list
          command: exec --json --shell 'inbox list' | pick id  # here
    fixed: ["pipeline: exec --json --shell 'inbox list' | pick id"]
  - "steps:\n- id: a\n  run: inbox list | where n=1  # here"
  - "steps:\n- id: a\n  run: |\n    cd x\n    llm.invoke --prompt p  # here"
invoke-in-shell:
  - |
    steps:
      - id: send
        run: openclaw.invoke --tool message --action send  # here
bash-syntax:
  - |
    steps:
      - id: check
        run: set -euo pipefail; make  # here
  - "steps:\n- id: a\n  run: source .env  # here"
  - "steps:\n- id: a\n  run: jq . <<< \"$X\"  # here"
  - "steps:\n- id: a\n  run: xs=(a b)  # here"
  - "steps:\n- id: a\n  run: diff <(a) <(b)  # here"
  - "steps:\n- id: a\n  run: echo \"${X//a/b}\"  # here"
  - "steps:\n- id: a\n  run: x &> /dev/null  # here"
  - "steps:\n- id: a\n  run: if [ \"$X\" == y ]; then z; fi  # here"
  - "steps:\n- id: a\n  run: for i in {1..3}; do z; done  # here"
  - "steps:\n- id: a\n  run: mkdir -p out/{css,js}  # here"
  - "steps:\n- id: a\n  pipeline: exec --shell 'echo -e x'  # here"
lost-shell-state:
  - |
    steps:
      - {id: tag, run: VERSION=$(git describe)}
      - id: ship
        run: deploy "$VERSION"  # here
  - "steps:\n- {id: a, run: export n=1; echo $n}\n- {id: b, run: y $n}  # here"
  - "steps:\n- {id: a, run: mkdir -p out && cd out}  # here\n- {id: b, run: y}"
stream-by-path:
  - |
    steps:
      - id: warn
        run: echo careful >/dev/stderr  # here
pasted-into-shell:
  - text: |
      steps:
        - {id: mail, run: inbox last --json}
        - id: say
          run: notify "$mail.json.subject"  # here
    fixed: ["MAIL_SUBJECT: $mail.json.subject", 'notify "$MAIL_SUBJECT"']
  - text: "args: {n: {default: x}}\nsteps:\n- id: a\n  run: |\n    x 'a ${n}' \"${n}s\"  # here\n    y ${n}\n"
    fixed: ["x 'a '\"$LOBSTER_ARG_N\" \"${LOBSTER_ARG_N}s\"  # here", 'y "$LOBSTER_ARG_N"']
  - text: "args: {flags: {default: -a -b}}\nsteps:\n- id: a\n  run: ls ${flags}  # here"
    fixed: ["ls ${flags}"]
pasted-into-pipeline:
  - |
    args: {text: {default: hi}}
    steps:
      - id: ask
        pipeline: llm.invoke --prompt '${text}'  # here
bad-stage:
  - |
    steps:
      - id: big
        pipeline: exec --json cat mail.json | where size > 10  # here
  - "steps:\n- id: a\n  pipeline: exec a || exec b  # here"
  - "steps:\n- id: a\n  pipeline: openclaw.invoke --tool t  # here"
  - "steps:\n- id: a\n  pipeline: template --text '{{a | shout}}'  # here"
misspelt-stage:
  - |
    steps:
      - id: ids
        pipeline: exec seq 5 | dedup  # here
  - text: "steps:\n- id: a\n  pipeline: tool | wehre n=1  # here"
    fixed: ["pipeline: tool | wehre n=1"]
ignored-flag:
  - |
    steps:
      - id: top
        pipeline: exec seq 5 | head --limit 2  # here
  - "steps:\n- id: a\n  pipeline: exec gh pr list --limit 5  # here"
  - "steps:\n- id: a\n  pipeline: sort --desc id  # here"
  - "steps:\n- id: a\n  pipeline: openclaw.invoke --tool t --action a --dry-run  # here"
ignored-word:
  - text: |
      steps:
        - id: top
          pipeline: exec seq 5 | head 2  # here
    fixed: ["head --n 2"]
  - text: "steps:\n- id: a\n  pipeline: sort id | head -n 3  # here"
    fixed: ["sort --key id | head --n 3"]
  - "steps:\n- id: a\n  pipeline: pick a b  # here"
  - "steps:\n- id: a\n  pipeline: exec a && b  # here"
dropped-input:
  - |
    steps:
      - {id: text, run: inbox last}
      - id: ask
        stdin: $text.stdout
        pipeline: openclaw.invoke --tool llm-task --action json  # here
  - "steps:\n- id: a\n  pipeline: exec seq 2 | exec sort  # here"
text-as-items:
  - |
    steps:
      - {id: list, run: inbox list --json}
      - id: ids
        stdin: $list.stdout  # here
        pipeline: pick id
approval-value:
  - |
    steps:
      - id: sync
        run: inbox sync
        approval: no  # here
  - "steps:\n- {id: a, run: x, approval: 1}  # here"
gate-fails-open:
  - |
    steps:
      - id: review
        run: inbox list
        approval: Delete them?
        on_error: continue  # here
      - {id: delete, run: inbox delete}
  - "steps:\n- {id: a, run: x}\n- {id: g, approval: true, when: $a.json}  # here\n- {id: b, run: y}"
gate-after-the-act:
  - |
    steps:
      - {id: build, run: site build}
      - id: publish
        run: site publish
        approval: required  # here
gate-shows-nothing:
  - |
    steps:
      - {id: list, run: inbox list --json}
      - {id: review, approval: required}  # here
gate-in-pipeline:
  - |
    steps:
      - id: list
        pipeline: exec seq 3 | approve  # here
needs-input:
  - |
    steps:
      - id: choose
        pipeline: ask --prompt 'Which one?'  # here
sub-workflow:
  - |
    steps:
      - id: child
        workflow: missing.lobster  # here
  - "steps:\n- {id: a, workflow: gated.lobster}  # here"
  - "steps:\n- {id: a, workflow: flow.lobster}  # here"
