# yaml-language-server: $schema=../../schemas/test.schema.json
x-paid: &paid
  warehouse: [hold-1]
  bank: [receipt-1]
tests:
  - name: the bank fails twice, and the third attempt pays
    input: 2 teapots
    agents:
      warehouse: [{ sent: 2 teapots, output: hold-1 }]
      bank: [{ error: busy }, { error: busy }, { sent: good 4200, output: receipt-1 }]
      courier: [parcel-1]
    expect:
      path: [hold, pay, express, shipped]
      output: "2 teapots is on its way to Leeds: parcel-1"
      compensated: []

  - name: a declined card puts the stock back
    agents:
      warehouse: [hold-1]
      bank: [{ error: declined, repeat: true }]
      restock: [{ sent: hold-1 }]
    expect:
      error: The payment did not go through
      compensated: [hold]

  - name: a slow courier gives way to the post
    agents:
      <<: *paid
      courier: [{ takes: 1m }]
      post-office: [stamp-1]
    expect:
      path: [hold, pay, express, post, shipped]
      context: { tracking: stamp-1 }

  - name: a failed booking is undone newest first, even past a refund that fails
    context: { town: Atlantis }
    agents:
      <<: *paid
      courier: [{ error: no such town }]
      refund: [{ sent: receipt-1, error: { message: the account is closed, final: true } }]
      restock: [done]
    expect:
      error: { message: Nobody delivers to Atlantis, uncompensated: [pay] }
      compensated: [pay, hold]

  - name: a large order is shipped once a person says so
    context: { cents: 90000 }
    agents:
      <<: *paid
      courier: [parcel-1]
    steps:
      - expect: { waiting: [verdict] }
      - answer: { verdict: ship }
    expect:
      path: [hold, pay, review, express, shipped]

  - name: a person refuses
    from: review
    steps:
      - answer: { verdict: refuse }
    expect:
      error: The order was not approved

  - name: two days of silence refuse the order, and undo it
    context: { cents: 90000 }
    agents: { <<: *paid, refund: [done], restock: [done] }
    steps:
      - wait: 2d
    expect:
      error: The order was not approved
      compensated: [pay, hold]

  - name: a booking that is cut off by a cancellation is recalled too
    agents:
      <<: *paid
      courier: [{ takes: 2s }]
      recall: [{ sent: Leeds }]
      refund: [done]
      restock: [done]
    steps:
      - cancel: true
    expect:
      status: cancelled
      compensated: [express, pay, hold]
