fsm:
  name: claim
  initialState: read
  context:
    amount:   { type: number }
    summary:  { type: string }
    checks:   { type: map, input: true }
    receipt:  { type: blob, input: true }
    verdict:  { type: enum, values: [approve, revise, decline] }
    limit:    { type: int }
    comment:  { type: string }
  states:
    read:
      onEnter: [{ assign: { amount: "", summary: "" } }]
      requires:
        - { name: amount, from: { agent: reader } }
        - { name: summary, from: { agent: reader } }
      retry: { attempts: 2, backoff: 150ms }
      transitions: [{ toState: vet }]
    vet:
      call: vetting
      input: "{{ context.summary }}"
      transitions:
        - { toState: pay, guards: ["context.amount < 100.0"] }
        - { toState: approve }
    approve:
      description: "Pay {{ context.amount }} for this claim? {{ context.summary }}"
      onEnter: [{ assign: { verdict: "", limit: "", comment: "" } }]
      requires:
        - { name: verdict, from: user }
        - { name: limit, from: user, required: false }
        - { name: comment, from: user, required: false }
      transitions:
        - { toState: pay, guards: ["context.verdict == 'approve'"] }
        - { toState: read, guards: ["context.verdict == 'revise'"] }
        - { toState: declined }
        - { toState: declined, after: 48h }
    pay:
      call: ledger
      input: "{{ context.amount }}"
      transitions: [{ toState: paid }]
    paid: { terminal: true }
    declined: { terminal: true, output: Declined }
---
fsm:
  name: vetting
  initialState: screen
  states:
    screen: { call: screener, transitions: [{ toState: clear }] }
    clear: { terminal: true }
---
# Nobody serves the surveyor, so a run asks a person while its agent is out.
fsm:
  name: survey
  initialState: visit
  context:
    report: { type: string }
    photo:  { type: blob }
    urgent: { type: bool }
  states:
    visit:
      requires:
        - { name: report, from: { agent: surveyor } }
        - { name: photo, from: user, label: Add a photo of the damage. }
        - { name: urgent, from: user, label: Is the building unsafe? }
      transitions: [{ toState: done }]
    done: { terminal: true }
---
fsm:
  name: count
  initialState: spin
  context:
    left: { type: int, input: true }
    go:   { type: bool }
  policy: { maxVisits: 0 }
  states:
    spin:
      onEnter: [{ assign: { left: "{{ context.left - 1 }}" } }]
      transitions:
        - { toState: rest, guards: ["context.left <= 0"] }
        - { toState: work, guards: ["context.left % 4 == 0"] }
        - { toState: spin }
    work: { call: screener, input: x, transitions: [{ toState: spin }] }
    rest:
      requires: [{ name: go, from: event }]
      transitions: [{ toState: done }]
    done: { terminal: true }
---
# Nobody serves the courier, so its undo is stuck.
fsm:
  name: parcel
  initialState: pack
  policy: { onFailure: hold }
  states:
    pack: { call: screener, compensate: courier, transitions: [{ toState: pay }] }
    pay: { call: ledger, transitions: [{ toState: done }] }
    done: { terminal: true }
---
fsm:
  name: proof
  initialState: check
  context:
    scan:   { type: blob, input: true }
    shop:   { type: string }
    total:  { type: number }
    remark: { type: string }
    right:  { type: bool }
    lines:  { type: list }
  states:
    check:
      onEnter: [{ assign: { shop: Firebrick, total: 113.8, lines: [kettle] } }]
      requires:
        - { name: right, from: user }
        - { name: shop, from: user, required: false }
        - { name: total, from: user, required: false }
        - { name: remark, from: user, required: false }
        - { name: lines, from: user, required: false }
      transitions: [{ toState: done }]
    done: { terminal: true }
