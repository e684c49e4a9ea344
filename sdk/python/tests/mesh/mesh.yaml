agents:
  - { id: price, type: command, command: [python3, agents.py, price], format: jsonl, retry: { attempts: 3, backoff: 1ms } }
  - { id: noisy, type: command, command: [python3, agents.py, noisy], format: jsonl }
  - { id: fail, type: command, command: [python3, agents.py, fail], format: jsonl, retry: { attempts: 2, backoff: 1ms } }
  - { id: speak, type: command, command: [python3, agents.py, speak], format: jsonl, retry: { attempts: 2, backoff: 1ms } }
  - { id: linger, type: command, command: [python3, agents.py, linger], format: jsonl }
  - { id: dawdle, type: command, command: [python3, agents.py, dawdle], format: jsonl }
  - { id: order, type: command, command: [python3, agents.py, order], format: jsonl, calls: [price] }
  - { id: survey, type: command, command: [python3, agents.py, survey], format: jsonl }
  - { id: measure, type: command, command: [python3, agents.py, measure], format: jsonl }
  - { id: echo, type: command, command: [cat] }
---
fsm:
  name: notes
  initialState: write
  context:
    topic: { type: string, input: true, index: true }
    count: { type: int, input: true, index: true }
    scan: { type: blob, input: true }
    note: { type: string }
    notes: { type: list, default: [] }
  states:
    write:
      requires: [{ name: note, from: submitter, label: What is there to say? }]
      transitions: [{ toState: done, guards: ["context.note == 'enough'"] }, { toState: keep }]
    keep:
      onEnter: [{ append: { notes: "{{ [context.note] }}" } }, { assign: { note: "" } }]
      transitions: [{ toState: write }]
    done: { terminal: true, output: "{{ context.notes }}" }
---
fsm:
  name: weigh
  initialState: measure
  context: { scan: { type: blob, input: true }, size: { type: int }, mirror: { type: blob } }
  states:
    measure: { call: measure, writes: [size, mirror], transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ context.size }} {{ data.name }}" }
---
fsm:
  name: proof
  initialState: check
  context:
    day: { type: string, input: true, index: true }
    span: { type: string, input: true }
    stamp: { type: int, schema: { minimum: 1 } }
    shop: { type: string, default: Firebrick }
  states:
    check:
      requires: [{ name: stamp, from: user }, { name: shop, from: user, required: false }]
      transitions: [{ toState: done }]
    done: { terminal: true, output: "{{ duration(context.span) == duration('1h500ms') }}" }
---
fsm:
  name: booking
  initialState: pay
  context: { card: { type: string, input: true, default: final }, seat: { type: string } }
  states:
    pay: { call: fail, input: "{{ context.card }}", compensate: echo, transitions: [{ toState: confirm }] }
    confirm: { requires: [{ name: seat, from: user }], transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ context.card }} {{ context.seat }}" }
