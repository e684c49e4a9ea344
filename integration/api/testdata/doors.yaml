agents:
  - { id: whisper, description: Says it softly., type: command, command: [tr, A-Z, a-z] }
  - { id: refuse, type: command, command: [grep, never], retry: { attempts: 1 } }
---
fsm:
  name: trip
  description: Plans a trip.
  initialState: where
  context:
    cents: { type: int, input: true, default: 0 }
    city: { type: string }
    days: { type: int }
  states:
    where: { requires: [{ name: city, from: submitter, label: "Where to, {{ input }}?" }], transitions: [{ toState: long }] }
    long: { requires: [{ name: days, from: submitter, label: How long? }], transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ input }}: {{ context.days }} days in {{ context.city }} for {{ context.cents }}" }
---
fsm:
  name: grant
  initialState: rate
  context:
    ceiling: { type: string, private: true }
    verdict: { type: enum, values: [pay, decline] }
    cents: { type: int }
    tags: { type: list }
  states:
    rate: { call: whisper, input: THE-SECRET, into: ceiling, transitions: [{ toState: decide }] }
    decide: { requires: [{ name: verdict, from: user, label: "Within {{ context.ceiling }}?" }], transitions: [{ toState: sign }] }
    sign: { requires: [{ name: cents, from: user }, { name: tags, from: user }], transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ context.verdict }} {{ context.cents }} {{ context.tags }}" }
---
fsm:
  name: tour
  initialState: plan
  context: { trips: { type: list } }
  states:
    plan: { forEach: "['ann', 'bob']", call: trip, input: "{{ item }}", into: trips, transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ context.trips }}" }
---
fsm:
  name: answer
  initialState: done
  context: { id: { type: int, input: true }, scan: { type: blob, input: true } }
  states:
    done: { terminal: true, output: "{{ context.id }}" }
---
fsm:
  name: copy
  initialState: done
  context: { scan: { type: blob, input: true } }
  states:
    done: { terminal: true, output: "{{ context.scan }}" }
---
fsm:
  name: doomed
  initialState: try
  states:
    try: { call: refuse, transitions: [{ toState: done }] }
    done: { terminal: true }
---
fsm:
  name: twice
  initialState: first
  states:
    first: { call: sure, transitions: [{ toState: second }] }
    second: { call: sure, transitions: [{ toState: done }] }
    done: { terminal: true }
---
fsm:
  name: sure
  initialState: ask
  context: { sure: { type: bool } }
  states:
    ask: { requires: [{ name: sure, from: submitter }], transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ context.sure }}" }
