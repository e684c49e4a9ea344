x-scan: &scan { customer: bakery, scan: the bytes of a scan }
x-clear: &clear { supplier: Millrace Flour, date: 2031-03-02, net: 0.1, tax: 0.2, total: 0.3, doubt: "" }

tests:
  - name: a clear scan needs nobody
    context: *scan
    agents:
      reader: [{ data: *clear }]
    expect:
      path: [read, done]
      context: { supplier: Millrace Flour, date: 2031-03-02, total: 0.3 }

  - name: a reviewer corrects what the model doubts, and the rest stays
    context: *scan
    agents:
      reader: [{ data: { <<: *clear, doubt: The total is stained. } }]
    steps:
      - expect: { state: review }
      - answer: { verdict: accept, total: 0.8 }
    expect:
      context: { supplier: Millrace Flour, total: 0.8 }

  - name: sums that do not add up go to a reviewer, though the model is sure
    context: *scan
    agents:
      reader: [{ data: { <<: *clear, total: 0.31 } }]
    steps:
      - expect: { context: { doubt: 0.1 and tax of 0.2 do not make the total. } }
      - answer: { verdict: reject }
    expect: { error: The reviewer has rejected the scan }
