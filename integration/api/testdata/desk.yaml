agents:
  - { id: shout, type: command, command: [tr, a-z, A-Z] }
  - { id: picky, type: command, command: [grep, good] }
---
fsm:
  name: keep
  description: Keeps what it is given.
  initialState: done
  context:
    count: { type: int, input: true, description: How many., default: 1 }
    size: { type: enum, values: [small, large], input: true }
    rows: { type: list, input: true }
    text: { type: string, input: true }
    scan: { type: blob, input: true }
    inner: { type: string }
  states:
    done: { terminal: true, output: "{{ input }}" }
---
fsm:
  name: claim
  initialState: rate
  context:
    ceiling: { type: string, private: true }
    dossier: { type: string, private: true }
    reason: { type: string }
    verdict: { type: string }
    paid: { type: string }
  states:
    rate: { call: shout, input: "ceiling-secret", into: ceiling, transitions: [{ toState: file }] }
    file: { call: shout, input: "dossier-secret {{ input }}", into: dossier, transitions: [{ toState: explain }] }
    explain: { requires: [{ name: reason, from: submitter, label: Why? }], transitions: [{ toState: decide }] }
    decide:
      requires:
        - { name: verdict, from: user, label: "Within {{ context.ceiling }}?" }
        - { name: paid, from: event, required: false }
      transitions: [{ toState: done }]
    done: { terminal: true, output: "{{ context.reason }}: {{ context.verdict }}" }
---
fsm:
  name: broker
  initialState: pass
  states:
    pass: { call: claim, transitions: [{ toState: done }] }
    done: { terminal: true }
---
fsm:
  name: inspect
  initialState: look
  context: { word: { type: string, default: bad } }
  states:
    look: { call: picky, input: "{{ context.word }}", transitions: [{ toState: done }] }
    done: { terminal: true }
---
fsm:
  name: nap
  initialState: sleep
  context: { alarm: { type: string } }
  states:
    sleep: { requires: [{ name: alarm, from: event }], transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ context.alarm }}" }
---
fsm:
  name: talk
  initialState: say
  states:
    say: { call: parrot, transitions: [{ toState: done }] }
    done: { terminal: true }
