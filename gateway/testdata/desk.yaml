fsm:
  name: refund
  initialState: ask
  context:
    customer: { type: string, input: true, index: true }
    note:     { type: string }
    aside:    { type: string }
    ok:       { type: bool, description: Yes pays at once. }
    comment:  { type: string }
  states:
    ask:
      description: "Refund {{ input }}? {{ has(context.note) ? context.note : '' }}"
      requires:
        - { name: ok, from: user }
        - { name: comment, from: user, required: false }
        - { name: note, from: event, required: false }
        - { name: aside, from: event, required: false }
      transitions: [{ toState: done }]
    done: { terminal: true }
---
fsm:
  name: intake
  initialState: ask
  context:
    count:  { type: int }
    weight: { type: number, schema: { maximum: 10 } }
    photo:  { type: blob }
    tags:   { type: list }
    sizes:  { type: list, schema: { items: { type: integer } } }
    days:   { type: list, schema: { items: { enum: [mon, tue, wed] } } }
  states:
    ask:
      description: What has come in?
      requires:
        - { name: count, from: user }
        - { name: weight, from: user, required: false }
        - { name: photo, from: user, required: false }
        - { name: tags, from: user, required: false }
        - { name: sizes, from: user, required: false }
        - { name: days, from: user, required: false }
      transitions: [{ toState: done }]
    done: { terminal: true }
---
# Only its timer ends the wait of its child.
fsm:
  name: appeal
  initialState: hear
  states:
    hear:
      call: refund
      transitions: [{ toState: done }, { toState: done, after: 3h }]
    done: { terminal: true }
---
fsm:
  name: order
  initialState: pay
  context:
    region: { type: string, input: true, description: Where it is sent. }
    count:  { type: int, input: true, default: 1 }
    weight: { type: number, input: true }
    label:  { type: blob, input: true }
    secret: { type: string }
  states:
    pay: { call: ledger, input: "{{ context.region }}", transitions: [{ toState: done }] }
    done: { terminal: true }
