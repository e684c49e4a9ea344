# An order that is either shipped and paid for, or leaves nothing behind.
# Each agent stands in for a real service, and writes what it did to ledger.txt.
fsm:
  name: order
  description: Holds the stock, takes the payment and books a courier, or undoes what it has done.
  initialState: hold
  context:
    card:     { type: enum, values: [good, flaky, declined], input: true, default: good }
    town:     { type: string, input: true, default: Leeds }
    cents:    { type: int, input: true, default: 4200 }
    receipt:  { type: string }
    verdict:  { type: enum, values: [ship, refuse] }
    tracking: { type: string }
  states:
    hold:
      call: warehouse
      input: "{{ input }}"
      compensate: restock
      transitions: [{ toState: pay }]
    pay:
      call: bank
      input: "{{ context.card }} {{ context.cents }}"
      into: receipt
      retry: { attempts: 3, backoff: 200ms }
      compensate: refund
      transitions:
        - { toState: review, guards: ["context.cents >= 50000"] }
        - { toState: express }
      onError: [{ toState: unpaid }]
    review:
      requires: [{ name: verdict, from: user, label: "Ship {{ input }} to {{ context.town }}, for {{ context.cents }} cents?" }]
      transitions:
        - { toState: express, guards: ["context.verdict == 'ship'"] }
        - { toState: refused }
        - { toState: refused, after: 2d }
    express:
      call: courier
      input: "{{ context.town }}"
      into: tracking
      timeout: 3s
      compensate: recall
      transitions: [{ toState: shipped }]
      onError:
        - { toState: post, guards: ["error.kind == 'timeout'"] }
        - { toState: undeliverable }
    post:
      call: post-office
      input: "{{ context.town }}"
      into: tracking
      transitions: [{ toState: shipped }]
    shipped:
      terminal: true
      output: "{{ input }} is on its way to {{ context.town }}: {{ context.tracking }}"
    unpaid:        { terminal: true, fail: "The payment did not go through" }
    refused:       { terminal: true, fail: "The order was not approved" }
    undeliverable: { terminal: true, fail: "Nobody delivers to {{ context.town }}" }

agents:
  - { id: warehouse,   type: command, command: [sh, services.sh, hold] }
  - { id: restock,     type: command, command: [sh, services.sh, restock] }
  - { id: bank,        type: command, command: [sh, services.sh, charge] }
  - { id: refund,      type: command, command: [sh, services.sh, refund] }
  - { id: courier,     type: command, command: [sh, services.sh, book] }
  - { id: recall,      type: command, command: [sh, services.sh, recall] }
  - { id: post-office, type: command, command: [sh, services.sh, post] }
