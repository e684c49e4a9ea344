# yaml-language-server: $schema=../../schemas/test.schema.json
tests:
  - name: the bill divides evenly
    agents:
      splitter: [{ sent: { context: { cents: 1000 } }, output: 500 each, set: { each: 500, over: 0 } }]
    expect: { output: 500 each }

  - name: what is left over is named
    agents:
      splitter: [{ output: 333 each, set: { each: 333, over: 1 } }]
    expect: { output: "333 each, with 1 left over" }
