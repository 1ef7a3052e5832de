ask-emit: {pipeline: "exec seq 2 | ask --emit --prompt p | pick decision", answers: [{response: {decision: approve}}]}
ask-twice-in-a-step:
  workflow: "steps:\n- {id: q, pipeline: 'ask --prompt one | map n=1 | ask --subject-from-stdin'}"
  answers: [{response: {decision: approve}}, {response: {decision: reject}}]
ask-then-approval:
  workflow: "steps:\n- {id: q, pipeline: ask, approval: true}"
  answers: [{response: {decision: approve}}, approve]
ask-after-printing: {workflow: "steps:\n- {id: q, pipeline: json | ask, on_error: continue}\n- {id: s, run: echo $q.error}"}
ask-in-a-loop: {workflow: "steps:\n- {id: l, run: 'echo [1]'}\n- {id: f, for_each: $l.json, on_error: continue, steps: [{id: s, pipeline: ask}]}"}
ask-with-too-many-items: {workflow: "steps:\n- {id: l, pipeline: exec seq 1001}\n- {id: q, pipeline: ask, stdin: $l.json}"}
ask-reject-is-no-response: {pipeline: ask, answers: [reject, cancel, cancel]}
approve-in-a-branch: {workflow: "steps:\n- {id: p, on_error: continue, parallel: {branches: [{id: a, pipeline: approve}]}}"}
input-large-subject: {workflow: "steps:\n- {id: a, run: seq 99999}\n- {id: q, input: {prompt: p, responseSchema: {}}}"}
input-null-and-list:
  workflow: "steps:\n- {id: a, input: {prompt: p, responseSchema: {}}}\n- {id: b, stdin: null, input: {prompt: q, responseSchema: {type: array, nullable: true}}}"
  answers: [{response: null}, {response: [1, 2]}]
input-formats-are-not-checked:
  workflow: "steps:\n- {id: a, input: {prompt: p, responseSchema: {type: string, format: email, x-extra: 1}}}"
  answers: [{response: nope}]
input-local-ref:
  workflow: "steps:\n- {id: a, input: {prompt: p, responseSchema: {$ref: '#/$defs/n', $defs: {n: {type: integer}}}}}"
  answers: [{response: 1.5}, {response: 2.0}]
input-later-draft: {workflow: "steps:\n- {id: a, input: {prompt: p, responseSchema: {$schema: 'https://json-schema.org/draft/2020-12/schema'}}}"}
approver-from-the-environment:
  env: {LOBSTER_APPROVAL_REQUIRED_APPROVER: lead, LOBSTER_APPROVAL_REQUIRE_DIFFERENT_APPROVER: "yes"}
  workflow: "steps:\n- {id: g, approval: true}"
  answers: [approve, reject]
gate-on-a-parallel-step:
  workflow: "steps:\n- {id: p, approval: true, parallel: {branches: [{id: prompt, run: echo '\"Sure?\"'}]}}"
  answers: [approve]
blank-command: {workflow: "steps:\n- {id: a, run: ' ', stdin: '[1]'}"}
empty-run-hides-command: {workflow: "steps:\n- {id: a, run: '', command: echo 1}"}
null-command: {workflow: "steps:\n- {id: a, run: null, approval: true}"}
loop-keys-without-a-loop: {workflow: "steps:\n- {id: a, run: echo 1, steps: 3, batch_size: 0}"}
loop-id-shadows-a-step:
  workflow: "steps:\n- {id: s, run: 'echo [1,2]'}\n- {id: l, for_each: $s.json, steps: [{id: s, run: echo $s.json.0, retry: 3}]}\n- {id: z, run: 'echo $s.json'}"
loop-over-text: {workflow: "args: {l: {default: [1]}}\nsteps:\n- {id: l, for_each: '${l}', steps: [{id: s, run: echo}]}"}
step-timeout-message: {workflow: "steps:\n- {id: a, run: sleep 9, timeout_ms: 50, on_error: continue}\n- {id: b, run: cat, stdin: $a.errorMessage}"}
branch-failure-message:
  workflow: "steps:\n- {id: p, on_error: continue, parallel: {branches: [{id: a, pipeline: exec false}]}}\n- {id: b, run: cat, stdin: $p.errorMessage}"
race-is-lost-by-a-failure: {workflow: "steps:\n- {id: p, parallel: {wait: any, branches: [{id: a, run: exit 1}, {id: b, run: sleep 9}]}}"}
killed-by-a-signal: {workflow: "steps:\n- {id: a, run: kill -9 $$, on_error: continue}\n- {id: b, run: cat, stdin: $a.errorMessage}"}
missing-folder: {workflow: "steps:\n- {id: a, run: pwd, cwd: nowhere, on_error: continue}\n- {id: b, run: echo $a.error}"}
script-with-no-shebang: {pipeline: "exec --shell 'echo echo hi >x; chmod +x x' | exec ./x"}
own-shell: {env: {LOBSTER_SHELL: ./myshell}, files: {myshell: "#!/bin/sh\necho \"$@\"\n"}, workflow: "steps:\n- {id: a, run: anything}"}
arg-holds-a-reference: {args: {x: $a.json}, workflow: "steps:\n- {id: a, run: echo 7}\n- {id: b, run: \"echo '${x}'\"}"}
child-inherits-args-as-variables:
  args: {x: outer}
  files: {c.lobster: "steps:\n- {id: a, run: 'echo $LOBSTER_ARG_X $LOBSTER_ARGS_JSON ${x}; cat here'}", sub/here: sub}
  workflow: "steps:\n- {id: c, workflow: c.lobster, cwd: sub}"
child-with-no-output: {files: {c.txt: "steps:\n- {id: a, run: 'true'}"}, workflow: "steps:\n- {id: c, workflow: c.txt}\n- {id: b, run: cat, stdin: $c.json}"}
usage-in-shell-output-costs:
  workflow: "cost_limit: {max_usd: '0.001', action: stop}\nsteps:\n- {id: a, run: cat, on_error: continue, stdin: {model: gpt-4o, usage: {prompt_tokens: 1000}}}"
cached-answer-is-free:
  env: {LOBSTER_LLM_ADAPTER_URL: <gateway>}
  gateway: [{body: {model: gpt-4o, output: {data: 1}, usage: {inputTokens: 300000}}}]
  workflow: |
    cost_limit: {max_usd: 1, action: stop}
    steps:
      - {id: a, pipeline: llm.invoke p}
      - {id: b, pipeline: llm.invoke p | json}
      - {id: c, pipeline: "pick usage,model,cached", stdin: $b.json}
llm-state-key:
  env: &gateway {OPENCLAW_URL: <gateway>}
  gateway: [{body: {ok: true, result: {details: {json: null}}}}]
  runs: 2
  pipeline: llm.invoke p --state-key k --disable-cache --artifacts-json '[1,null,{"b":1,"a":2}]' --metadata-json '{}'
invoke-without-an-envelope: {env: *gateway, gateway: [{body: [1, 2]}], pipeline: "openclaw.invoke --tool t --action a --dry-run --args-json null"}
invoke-with-no-result: {env: *gateway, gateway: [{body: {ok: true}}], pipeline: "openclaw.invoke --tool t --action a --token own"}
gmail-send-is-not-retried:
  env: {GOG_BIN: ./gog}
  files: {gog: "#!/bin/sh\necho \"$*\" >>effects.log; exit 1\n"}
  workflow: "steps:\n- {id: a, pipeline: gog.gmail.send, stdin: {to: x}, retry: {max: 3, delay_ms: 0}}"
state-key-spelling: {pipeline: "exec echo 1 | state.set '_A__b é!' | exec --shell 'ls state'"}
state-of-nothing: {runs: 2, pipeline: "diff.last k | state.set k2 | state.get k2"}
json-duplicate-keys: {file: main.json, workflow: "{\n\t\"steps\": [{\"id\": \"a\", \"run\": \"echo 1\", \"run\": \"echo \\ud83e\\udd9e \\/\"}]\n}"}
yaml-merge-key-is-plain: {workflow: "base: &b {run: echo 1}\nsteps:\n- {id: a, <<: *b}"}
yaml-directive-and-tags: {workflow: "%YAML 1.2\n---\nsteps:\n- {id: !!str 1, run: cat, stdin: [!x 1, !!int '2', 0x1F, +1., 1_0, NULL]}\n...\n"}
yaml-tab-after-colon: {workflow: "steps:\n- id:\ta\n  run:\techo\t1\t# c\n"}
yaml-anchored-list: {workflow: "steps: &all\n- id: a\n  run: 'echo\n   1'\n  stdin: &x\n  - [1,\n   2]\n"}
