# Every machine's output holds all that was applied to its run, so that nothing can be applied twice unseen.
fsm:
  name: pipeline
  initialState: one
  states:
    one:   { call: step, transitions: [{ toState: two }] }
    two:   { call: step, transitions: [{ toState: three }] }
    three: { call: step, transitions: [{ toState: done }] }
    done:  { terminal: true }
---
fsm:
  name: fanout
  initialState: each
  states:
    each:
      forEach: "['a', 'b', 'c']"
      call: step
      input: "{{ input }}/{{ item }}"
      concurrency: 2
      transitions: [{ toState: done }]
    done: { terminal: true }
---
fsm:
  name: family
  initialState: both
  states:
    both:
      parallel: [{ call: child, name: left }, { call: step, name: right }]
      transitions: [{ toState: done }]
    done: { terminal: true }
---
fsm:
  name: child
  initialState: below
  states:
    below: { call: step, transitions: [{ toState: done }] }
    done:  { terminal: true }
---
fsm:
  name: nap
  initialState: before
  states:
    before: { call: step, transitions: [{ toState: asleep }] }
    asleep: { transitions: [{ toState: awake, after: 1s }] }
    awake:  { call: step, transitions: [{ toState: done }] }
    done:   { terminal: true }
---
fsm:
  name: ballot
  initialState: open
  context:
    votes:   { type: list }
    verdict: { type: string }
  states:
    open:
      requires: [{ name: votes, from: event, required: false }, { name: verdict, from: user }]
      transitions: [{ toState: count }]
    count:
      call: step
      input: "{{ input }} {{ context.votes }} {{ context.verdict }}"
      transitions: [{ toState: done }]
    done: { terminal: true }
---
fsm:
  name: mail
  initialState: open
  context:
    letter: { type: string }
  states:
    open:
      requires: [{ name: letter, from: event }]
      transitions: [{ toState: read }]
    read:
      call: step
      input: "{{ input }} {{ context.letter }}"
      transitions: [{ toState: done }]
    done: { terminal: true }
---
fsm:
  name: saga
  initialState: first
  states:
    first:  { call: step, compensate: step, transitions: [{ toState: second }] }
    second: { call: step, compensate: step, transitions: [{ toState: doomed }] }
    doomed: { call: step, transitions: [{ toState: done }] }
    done:   { terminal: true }
---
fsm:
  name: stubborn
  initialState: doomed
  states:
    doomed:
      call: step
      retry: { attempts: 3, backoff: 1s }
      transitions: [{ toState: done }]
      onError: [{ toState: given-up }]
    done:     { terminal: true }
    given-up: { terminal: true, output: given up }
---
fsm:
  name: parked
  initialState: asleep
  states:
    asleep: { transitions: [{ toState: done, after: 1h }] }
    done:   { terminal: true }
