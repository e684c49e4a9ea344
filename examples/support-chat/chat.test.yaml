machine: chat
x-asks: &asks { uses: { tool: refund, arguments: { order: "1001", cents: 4900 } } }
tests:
  - name: a refund waits for the clerk
    input: Please refund order 1001.
    agents: { aide: [*asks] }
    expect: { waiting: [refund] }

  - name: a rejected refund pays nothing
    input: Please refund order 1001.
    agents: { aide: [*asks, I am sorry.] }
    steps: [{ answer: { refund: reject } }]
    expect: { output: I am sorry. }

  - name: the clerk's amount is paid, to the customer of the thread
    input: Please refund order 1001.
    agents:
      aide: [*asks, It is on its way.]
      pay-back: [{ sent: '{"cents":2000,"customer":"test","order":"1001"}' }]
    steps:
      - answer: { refund: { verdict: approve, arguments: { order: "1001", cents: 2000 } } }
      - answer: { payment: { amount: 2000 } }
    expect: { output: It is on its way. }
