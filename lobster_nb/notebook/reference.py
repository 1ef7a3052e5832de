"""The help of `%%lobster`. It is plain text, so that loading the extension stays quick."""

# The end of `%%lobster?`, after the options.
CELL_REFERENCE = """
The body is one of:
  a workflow         a YAML or JSON mapping with `steps`
  a pipeline         stages joined by `|`, on one line or several
  a tool request     {"action": "run", "pipeline": ...}, as an agent sends it

An example. Run this in one cell:
  from lobster_nb import mock
  mock.command("inbox list", json={"count": 2})
  mock.command("inbox archive", json={"archived": 2}, guarded="review")
and this in the next:
  %%lobster tidy
  args:
    folder: {default: news}
  steps:
    - id: scan
      run: inbox list --folder "$LOBSTER_ARG_FOLDER"
    - id: review
      approval: Archive these?
      stdin: $scan.json
    - id: archive
      run: inbox archive
      stdin: $scan.json
      when: $review.approved && $scan.json.count > 0

The keys of a step:
  id                         its name in references
  run (or command)           shell text
  pipeline                   stages joined by `|`
  workflow, workflow_args    another workflow file, and its args
  approval, input            pause for a yes or no, or for a form
  for_each, steps            a loop; also item_var, index_var, batch_size and pause_ms
  parallel                   branches that run at the same time
  stdin, env, cwd            what the step is given, and where it runs
  when (or condition)        run the step only if this holds
  retry, timeout_ms          such as {max: 3}; a time limit
  on_error                   stop, continue or skip_rest

References:
  $scan.stdout, $scan.json.count    an earlier step's output, as text or as JSON
  $review.approved, $form.response  the answer at a gate
  $item.json                        the item, in a loop
  ${folder}                         an arg; in shell text, write "$LOBSTER_ARG_FOLDER"

Mocks (from lobster_nb import mock):
  mock.command("inbox list", json=[...])    a program, by its first words
  mock.tool("message", details={...})       a gateway tool; read it as $step.json.details
  mock.llm("classify", json={...})          a model's answer
  mock.step("fetch", stdout="...")          a whole step
  Each also takes stdout=, stderr=, exit_code= and guarded=, or decorates a function of a Call.
  mock.allow("git")                         let a program really run

A guard says that a call may happen only after an approval. It does not stop a run:
%lobster test NAME checks it on every path.
  guarded="review"    that very gate must have been approved
  guarded=True        some gate before the call must have been approved
  guarded=False       the call needs no approval, and the test does not warn of it

The sandbox, where your own scripts really run and their files are thrown away:
  mock.sandbox(files={...}, setup="...")    turn it on, with these files and this shell text first
  mock.http("GET https://...", json=[...])  a request; also takes status= and headers=

Short forms, which an export rewrites for real Lobster:
  inbox list --json | ...     a program as a stage
  $maxEmails                  a declared arg, in shell text
  prompt: beside approval:    the gate's prompt
  tool:, action:, args:       one call of a gateway tool

NAME is then a Run: .status, .output, .steps[id], .calls, .gate, .envelope, .approve(), .reject(),
.respond(value), .to_pandas() and .to_polars(). Next: %lobster test NAME, %lobster export NAME.
"""
