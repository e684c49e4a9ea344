# An order stays open, so that a message which took effect twice would show in its marks.
fsm:
  name: order
  initialState: pack
  context:
    number: { type: int, input: true, index: true }
    marks: { type: list }
    closed: { type: bool }
  triggers:
    - name: streamed
      nats: { stream: SHOP, subject: shop.created }
      start: { id: "order-{{ message.number }}", set: { number: "{{ message.number }}" } }
    - name: hooked
      webhook: { verify: standard, secretEnv: FAULTS_HOOK_SECRET }
      start: { set: { number: "{{ message.number }}" } }
    - name: shipped
      nats: { stream: SHOP, subject: shop.shipped }
      answer: { where: { number: "{{ message.number }}" }, set: { marks: ["{{ message.mark }}"] } }
    - name: paid
      webhook: { verify: standard, secretEnv: FAULTS_HOOK_SECRET }
      answer: { where: { number: "{{ message.number }}" }, set: { marks: ["{{ message.mark }}"] } }
  states:
    pack:
      call: step
      transitions: [{ toState: open, onTransition: [{ emit: { type: packed } }] }]
    open:
      requires: [{ name: closed, from: event }, { name: marks, from: event, required: false }]
      transitions: [{ toState: done }]
    done: { terminal: true }
---
fsm:
  name: notice
  initialState: done
  context:
    number: { type: int, input: true, index: true }
  triggers:
    - name: packed
      event: { machine: order, type: packed }
      start: { set: { number: "{{ message.indexed.number }}" } }
  states:
    done: { terminal: true }
