fsm:
  name: proof
  initialState: check
  context:
    address: { type: map, schema: { required: [town] } }
    stamp: { type: int, schema: { minimum: 1 } }
    shop: { type: string, default: Firebrick }
    total: { type: int, default: 12, schema: { minimum: 1 } }
    paid: { type: bool, default: true }
    code: { type: string, private: true, default: CODE-SECRET }
    lines: { type: list, default: [kettle] }
    date: { type: string, default: today }
  states:
    check:
      requires:
        - { name: address, from: submitter }
        - { name: stamp, from: user }
        - { name: shop, from: submitter, required: false }
        - { name: total, from: user, required: false }
        - { name: paid, from: user, required: false }
        - { name: code, from: submitter, required: false }
        - { name: lines, from: submitter, required: false }
        - { name: date, from: submitter, keep: true }
      transitions: [{ toState: done }]
    done: { terminal: true, output: "{{ context.shop }} {{ context.total }} {{ context.paid }} {{ context.address.town }}" }
---
fsm:
  name: proofs
  initialState: one
  states:
    one: { call: proof, transitions: [{ toState: done }] }
    done: { terminal: true }
---
fsm:
  name: mirror
  initialState: done
  states:
    done: { terminal: true, output: "{{ input }}!" }
---
fsm:
  name: lapse
  initialState: ask
  context: { sure: { type: bool }, bell: { type: bool } }
  states:
    ask:
      requires: [{ name: sure, from: user, required: false }, { name: bell, from: event }]
      transitions: [{ toState: done }]
    done: { terminal: true, output: too late }
