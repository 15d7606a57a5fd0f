"""From a request to a plan, and from a plan to what each call is sent. Pure.

    lists       a list of agents, rewritten as a workflow
    steps       one step's fields, compiled as `expressions`
    compiler    a workflow, turned into the `plan`'s steps, with what each one `waits` for
    script      whether a step runs, on which items, and what each call is sent
    accepting   which answers are rejected when a step has no `accept`
    rehearsal   the script run on paper, which `checks` reads to refuse or to warn
    registry    the agents on offer, each described by one of the `entries`
    routing/    filling an agent's inputs, and putting them on the wire
    templates/  the expressions inside {{ }}

A new field of a step is declared in protocol/workflow.py, compiled in `steps` and used in `script`.
"""
