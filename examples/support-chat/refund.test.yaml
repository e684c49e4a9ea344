machine: refund
x-refund: &refund
  context: { customer: ada, order: "1001", cents: 4900 }
  agents: { pay-back: [made] }
tests:
  - name: the bank's webhook finds the refund by its order
    <<: *refund
    steps:
      - trigger: settled
        message: { type: refund.updated, data: { object: { status: pending, amount: 4900, metadata: { order: "1001" } } } }
        ignored: true
      - trigger: settled
        message: { type: refund.updated, data: { object: { status: succeeded, amount: 4900, metadata: { order: "1001" } } } }
    expect: { output: The bank has paid back 4900 cents for order 1001. }

  - name: the customer hears after three days, even if the bank is silent
    <<: *refund
    steps: [{ wait: 3d }]
    expect: { state: overdue }
