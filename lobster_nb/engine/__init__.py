"""Steps, stages, gates, retries and limits. The world is reached only through `Tools`.

Start at `workflow.WorkflowRunner` for a workflow, or at `pipeline.run_inline` for a pipeline. Both
run within a `Context`, report what happens as `events`, and return the output items or a
`gates.Pause`. Nothing waits at a gate: going on is a new call, which is given the pause and its
answer.

The engine does what Lobster does, odd cases included, and its values follow the rules of JavaScript
(see `language.js`). Messages for people are our own. An error also has an `as_data` text in
Lobster's format, because a later step can read it as `$step.errorMessage`.
"""
