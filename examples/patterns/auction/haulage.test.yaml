# yaml-language-server: $schema=../../../schemas/test.schema.json
tests:
  - name: the lowest bid wins, and nobody is told the reserve
    input: Two tonnes of slate, 120 km
    agents:
      van: [{ sent: { context: { reserve: null } }, data: { price: 264.5 } }]
      lorry: [{ data: { price: 342 } }]
      barge: [{ error: the lock is shut }]
    expect:
      output: van, for 264.5
      emitted: [{ type: awarded, data: { carrier: van, price: 264.5 } }]

  - name: a late bid does not count, however low
    agents:
      van: [{ data: { price: 400 } }]
      lorry: [{ data: { price: 342 }, takes: 59s }]
      barge: [{ data: { price: 1 }, takes: 61s }]
    expect:
      output: lorry, for 342

  - name: every bid is over the reserve
    context: { reserve: 100 }
    agents:
      van: &dear [{ data: { price: 101 } }]
      lorry: *dear
      barge: *dear
    expect:
      error: No bid met the reserve
      emitted: []
