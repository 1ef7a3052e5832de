# Each repair of `lint --fix`, under its rule, and what real Lobster does with the repaired text.
#   text: the workflow. `steps:` is added if it starts with a step.
#   output: its result, or
#   asks: the prompt and items of its gate, or
#   error: a part of its error
# A case with none of these has more than one meaning, and must stay as it is.
# The program `orders` prints a list of two objects, and `shop` prints one object.

stage-in-shell:
  - text: |
      - id: a
        command: >
          exec --json --shell 'orders'
          | where total>10
          | pick id
    output: [{id: 2}]
  - text: |
      - id: a
        run: |
          # the large ones
          exec --json --shell 'orders' \
            | where 'total>=5' \
            | sort --key total --desc
            | head -n 1  # only one
    output: [{id: 2, total: 40}]
  - text: |
      - id: a
        run: orders --json | jq -c . | where id=1
    output: [{id: 1, total: 5}]
  - text: |
      - id: a
        run: |
          orders 2>/dev/null |
            template --text 'No. {{id}}' |
            tr a-z A-Z
    output: [NO. 1, NO. 2]
  - text: |
      - id: a
        command: >
          exec --json --shell 'shop'
          | exec --json --shell 'jq "{where: .town}"'
    output: [{where: Oslo}]
  - text: |
      - id: a
        run: exec --json --shell 'orders' | pick id | exec --json --shell 'jq length'
    output: [2]
  - text: |
      - {id: a, run: shop}
      - id: b
        command: >
          exec --json --shell 'node -e "
            const shop = JSON.parse(require(\"fs\").readFileSync(0));
            console.log(JSON.stringify([shop.town]));
          "'
        stdin: $a.stdout
    output: [Oslo]
  - text: |
      - {id: a, run: shop}
      - id: b
        command: exec --json --shell 'jq length'
        stdin: $a.json.open
    output: [1]
  - text: |
      args: {town: {default: "it's here"}}
      steps:
      - id: a
        run: exec --json jq -n --arg t "$LOBSTER_ARG_TOWN" '[$t]' 2>/dev/null
    output: [it's here]
  - text: |
      - id: a
        run: exec --shell 'echo "it'\''s"'
    output: [it's]
  - text: |
      - id: a
        command: exec --json --shell |
          if true; then orders
          else shop; fi
        timeout_ms: 60000
    output: [{id: 1, total: 5}, {id: 2, total: 40}]
  - text: |
      - id: a
        run: |
          export TOWN=Bergen
          exec --shell 'echo "$TOWN"' && exec --shell 'echo again'
    output: ["Bergen\nagain\n"]
  - text: |
      - id: a
        run: orders | pick id | approve --preview-from-stdin --prompt 'Ship these?'
    asks: ["Ship these?", [{id: 1}, {id: 2}]]
  - text: |
      - {id: a, run: shop}
      - id: b
        command: approve --preview-from-stdin --prompt "Open it?"
        stdin: $a.stdout
        approval: required
    asks: ["Open it?", [{town: Oslo, open: [9]}]]
  - text: |
      - id: a
        command: >
          openclaw.invoke --tool notes --action read --args-json '{
            "key": "today"
          }'
          | exec --json --shell 'jq ".[0].args"'
    output: [{key: today}]
  - text: |
      - id: a
        run: |
          exec --json \
            --shell 'orders'\
            | where id=2 |\
            approve --prompt Go
    asks: [Go, [{id: 2, total: 40}]]
  - text: |
      - {id: a, run: orders}
      - id: b
        run: exec --json --stdin json --shell 'jq length'
        stdin: $a.json
    output: [2]
  - text: |
      args: {label: {default: Town}}
      steps:
      - {id: a, run: shop}
      - id: b
        run: echo "$a.json.town" | template --text "${label} {{.}}"
    output: [Town Oslo]
  - text: "- {id: a, run: 'DAY=1 exec --json orders'}"
  - text: "- {id: a, run: 'orders | approve | shop'}"
  - text: "- {id: a, run: 'approve --prompt Go', approval: Stop}"
  - text: "- {id: a, run: 'orders | json'}"
  - text: "- {id: a, run: 'orders | where id=$WANTED'}"
  - text: "- {id: a, run: 'orders | where id=1 > kept.json'}"
  - text: "- {id: a, run: 'cd data; llm.invoke --prompt Hello'}"
  - text: "- {id: a, run: 'llm.invoke --prompt \"$(cat prompt.txt)\"'}"

dropped-input:
  - text: |
      - {id: a, run: shop}
      - {id: b, pipeline: exec --json --shell 'jq .open', stdin: $a.json}
    output: [9]
  - text: |
      - {id: a, pipeline: exec --json orders}
      - {id: b, pipeline: exec --json jq length, stdin: $a.json}
    output: [2]
  - text: "- {id: a, pipeline: exec --json jq length, stdin: [only]}"
    output: [1]
  - text: |
      - id: a
        pipeline: |
          exec --json --shell 'shop'
            | exec --json --shell 'jq .town'
            | exec --shell 'tr a-z A-Z'
    output: ['"OSLO"']
  - text: |
      - id: a
        pipeline: >-
          exec --json orders
          | where id=2
          | exec --json --shell "jq 'map(.total)'"
    output: [40]
  - text: "- {id: a, pipeline: exec shop | exec orders}"
  - text: "- {id: a, pipeline: exec seq 3 | exec wc -l}"
  - text: "- {id: a, pipeline: exec --json orders | head | exec jq .id}"
  - text: |
      - {id: a, run: shop}
      - {id: b, pipeline: exec jq length, stdin: $a.json.open}

yaml-tag:
  - text: |
      - {id: a, run: echo false}
      - id: b
        run: echo ran
        when: ! $a.json
    output: ["ran\n"]
program-as-stage:
  - text: "- {id: a, pipeline: orders --json | pick id}"
    output: [{id: 1}, {id: 2}]
bare-arg:
  - text: |
      args: {a_b: {default: one}, A_B: {default: two}, c: {default: "x  y"}}
      steps:
      - {id: a, run: echo $a_b}
      - {id: b, run: cat; echo $c, stdin: $a.stdout}
    output: ["one\nx  y\n"]
prompt-beside-approval:
  - text: "- {id: a, approval: required, prompt: Go on}"
    asks: [Go on, []]
tool-step:
  - text: "- {id: a, tool: notes, action: add, args: {text: it's}}"
    output: [{tool: notes, action: add, args: {text: it's}}]
unknown-key:
  - text: "- {id: a, run: exec sleep 60, timeoutMs: 50}"
    error: timed out after 50ms
arg-without-default-key:
  - text: |
      args: {town: Oslo}
      steps: [{id: a, run: echo "$LOBSTER_ARG_TOWN"}]
    output: ["Oslo\n"]
dropped-env:
  - text: "- {id: a, run: echo v$VERSION, env: {VERSION: 1.10}}"
    output: ["v1.10\n"]
variable-not-expanded:
  - text: |
      args: {n: {default: 1}}
      steps: [{id: a, pipeline: exec seq 3 | head --n $n}]
    output: ["1"]
bracket-index:
  - text: |
      - {id: a, run: orders}
      - id: b
        run: cat
        stdin: $a.json[1].total
    output: [40]
braced-reference:
  - text: |
      - {id: a, run: shop}
      - id: b
        run: echo "${a.json.town}"
    output: ["Oslo\n"]
foreign-template:
  - text: |
      - {id: a, run: echo hello}
      - {id: b, run: cat, stdin: '{{ steps.a.stdout }}'}
    output: ["hello\n"]
pasted-into-shell:
  - text: |
      args: {note: {default: "it's  5"}}
      steps:
      - id: a
        run: echo 'a ${note}' "${note}s"
    output: ["a it's  5 it's  5s\n"]
ignored-word:
  - text: "- {id: a, pipeline: exec --json orders | sort total --desc | head -n 1 | pick id}"
    output: [{id: 2}]
quoted-value:
  - text: |
      - id: a
        pipeline: exec --json shop | where 'town=="Oslo"' | pick town
    output: [{town: Oslo}]
