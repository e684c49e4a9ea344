# yaml-language-server: $schema=../../../schemas/definition.schema.json
#
# Fan-out and fan-in: one call for each paragraph of a lease, eight at a time, and one call to gather them.
x-model: &model { provider: anthropic }

fsm:
  name: lease-check
  initialState: read
  context:
    unread: { type: list }
  states:
    read:
      forEach: input.replace('\r', '').split('\n\n').filter(p, p.trim() != '')
      call: clause-reader
      concurrency: 8
      join: settled
      timeout: 2m
      transitions:
        - toState: gather
          guards: ["data.exists(r, has(r.output))"]
          onTransition: [{ assign: { unread: "{{ data.filter(r, has(r.error)).map(r, r.index + 1) }}" } }]
        - toState: unreadable
    gather:
      call: adviser
      transitions:
        - { toState: partial, guards: ["has(context.unread)"] }
        - { toState: done }
    done:       { terminal: true }
    partial:    { terminal: true, output: "{{ output }}\n\nParagraphs that were not read: {{ context.unread }}" }
    unreadable: { terminal: true, fail: No paragraph could be read }

agents:
  - id: clause-reader
    type: react
    model: *model
    system_prompt: Say in one sentence what this clause of a lease could cost the tenant.
  - id: adviser
    type: react
    model: *model
    system_prompt: From these notes on a lease, tell the tenant what to negotiate, the dearest first.
