# No file defines the agent `splitter`, so its calls wait for a worker: splitter.js.
fsm:
  name: bill
  initialState: split
  context:
    cents: { type: int, input: true, default: 1000 }
    each:  { type: int }
    over:  { type: int }
  states:
    split:
      call: splitter
      writes: [each, over]
      timeout: 10s
      transitions:
        - { toState: even, guards: ["context.over == 0"] }
        - { toState: uneven }
    even:   { terminal: true }
    uneven: { terminal: true, output: "{{ output }}, with {{ context.over }} left over" }
