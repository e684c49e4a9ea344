fsm:
  name: person
  initialState: ask
  context:
    essay: { type: string, input: true }
    words: { type: list, input: true }
    scan: { type: blob, input: true }
    verdict: { type: enum, values: [accept, decline] }
  states:
    ask:
      requires: [{ name: verdict, from: user }]
      transitions: [{ toState: done }, { toState: late, after: 36500d }]
    done: { terminal: true, output: "{{ context.verdict }} {{ size(context.essay) }} {{ size(context.words) }}" }
    late: { terminal: true, output: late }
---
fsm:
  name: event
  initialState: listen
  context: { notes: { type: list }, over: { type: bool } }
  states:
    listen:
      requires: [{ name: notes, from: event }, { name: over, from: event }]
      transitions: [{ toState: done }]
    done: { terminal: true, output: "{{ context.notes }}" }
---
fsm:
  name: timer
  initialState: ask
  context: { ok: { type: bool } }
  states:
    ask:
      requires: [{ name: ok, from: user }]
      transitions: [{ toState: late, after: 10s }, { toState: done }]
    done: { terminal: true, output: answered }
    late: { terminal: true, output: late }
---
fsm:
  name: spread
  initialState: each
  states:
    each: { forEach: "['a', 'b', 'hold', 'c', 'd']", concurrency: 1, call: stamp, transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ data.map(r, r.output).join(' ') }}" }
---
fsm:
  name: parent
  initialState: first
  states:
    first: { call: stamp, transitions: [{ toState: second }] }
    second: { call: event, into: heard, transitions: [{ toState: done }] }
    done: { terminal: true, output: "heard {{ context.heard }}" }
  context: { heard: { type: string } }
---
fsm:
  name: saga
  initialState: book
  states:
    book: { call: stamp, input: room, compensate: unbook, transitions: [{ toState: pay }] }
    pay: { call: stamp, input: card, compensate: refund, transitions: [{ toState: stop }] }
    stop: { terminal: true, fail: no seats }
---
agents:
  - { id: line, type: sequential, sub_agents: [stamp, absent] }
  - { id: shaky, type: sequential, sub_agents: [stamp, mended] }
  - { id: diary, type: sequential, sub_agents: [diarist] }
