x-placed: &placed { trigger: placed, message: { number: 7, customer: c-1, item: teapot, cents: 4200, town: Leeds } }
x-down: &down { error: { code: "503", unknown: true } }
x-parcel: &parcel { data: { id: 12 } }

tests:
  - name: an order is reserved, paid for and shipped
    agents:
      reserve: [{ sent: '{"item":"teapot","order":7}' }]
      charge: [{ sent: '{"cents":4200,"order":7}' }]
      ship: [*parcel]
    steps: [*placed]
    expect:
      path: [reserve, charge, ship, shipped]
      output: On its way to Leeds, as parcel 12

  - name: nothing is charged for what is sold out
    agents:
      reserve: [{ error: { code: sold_out, final: true } }]
    steps: [*placed]
    expect: { error: The teapot is sold out, compensated: [] }

  - name: a declined card releases the stock
    agents:
      reserve: [ok]
      charge: [{ error: { code: "402", final: true } }]
      release: [ok]
    steps: [*placed]
    expect: { error: The card was declined, compensated: [reserve] }

  - name: an order that cannot be delivered is refunded, and then released
    agents:
      reserve: [ok]
      charge: [ok]
      ship: [{ error: { code: no_route, final: true } }]
      refund: [ok]
      release: [ok]
    steps: [*placed]
    expect: { error: Nobody delivers to Leeds, compensated: [charge, reserve] }

  - name: an outage holds the order, and a retry takes it on with its stock
    agents:
      reserve: [ok]
      charge: [*down, *down, *down, ok]
      ship: [*parcel]
    steps:
      - *placed
      - expect: { held: true, state: charge, compensated: [] }
      - retry: true
    expect: { state: shipped }

  - name: giving a held order up also undoes the step whose outcome is unknown
    agents:
      reserve: [ok]
      charge: [ok]
      ship: [*down, *down, *down]
      recall: [ok]
      refund: [ok]
      release: [ok]
    steps: [*placed, { cancel: true }]
    expect: { status: cancelled, compensated: [ship, charge, reserve] }

  - name: an order for no money starts nothing
    steps:
      - trigger: placed
        message: { number: 7, customer: c-1, item: teapot, cents: 0, town: Leeds }
        refused: { contains: cents }
    expect: {}
