# An order is either paid for and shipped, or leaves nothing behind.
fsm:
  name: order
  description: Reserves the stock, takes the payment and ships, or undoes what it has done.
  initialState: reserve
  context:
    number:   { type: int, input: true }
    customer: { type: string, input: true, index: true }
    item:     { type: string, input: true }
    cents:    { type: int, input: true, schema: { minimum: 1 } }
    town:     { type: string, input: true }
  triggers:
    - name: placed
      nats: { stream: ORDERS, subject: orders.placed }
      start:
        id: "order-{{ message.number }}" # so an order that is published twice runs once
        set:
          number: "{{ message.number }}"
          customer: "{{ message.customer }}"
          item: "{{ message.item }}"
          cents: "{{ message.cents }}"
          town: "{{ message.town }}"
  policy:
    concurrency: { key: "{{ context.customer }}", max: 1 }
    onFailure: hold # an outage undoes nothing; only the `fail` states do
  states:
    reserve:
      call: reserve
      input: { order: "{{ context.number }}", item: "{{ context.item }}" }
      compensate: release
      transitions: [{ toState: charge }]
      onError: [{ toState: sold-out, guards: ["error.code == 'sold_out'"] }]
    charge:
      call: charge
      input: { order: "{{ context.number }}", cents: "{{ context.cents }}" }
      compensate: refund
      transitions: [{ toState: ship }]
      onError: [{ toState: declined, guards: ["error.code == '402'"] }]
    ship:
      call: ship
      input: { order: "{{ context.number }}", town: "{{ context.town }}" }
      compensate: recall # if its reply is lost
      transitions: [{ toState: shipped }]
      onError: [{ toState: undeliverable, guards: ["error.code == 'no_route'"] }]
    shipped:       { terminal: true, output: "On its way to {{ context.town }}, as parcel {{ data.id }}" }
    sold-out:      { terminal: true, fail: "The {{ context.item }} is sold out" }
    declined:      { terminal: true, fail: The card was declined }
    undeliverable: { terminal: true, fail: "Nobody delivers to {{ context.town }}" }

x-patience: &patience { timeout: 10s, retry: { attempts: 3, backoff: 500ms } }

agents:
  - { <<: *patience, id: reserve, type: nats, subject: warehouse.reserve }
  - { <<: *patience, id: release, type: nats, subject: warehouse.release }
  - { <<: *patience, id: ship,    type: nats, subject: warehouse.ship }
  - { <<: *patience, id: recall,  type: nats, subject: warehouse.recall }
  - { <<: *patience, id: charge,  type: http, url: "${BANK_URL}/charges" }
  - { <<: *patience, id: refund,  type: http, url: "${BANK_URL}/refunds" }
