# yaml-language-server: $schema=schemas/test.schema.json
# No agent is run here, and no time is spent waiting: each test says what happens.
definitions: [shopping.yaml]
tests:
  - name: a short list needs no approval
    input: tea, bread
    agents:
      sorter:
        - { sent: "tea\nbread", output: "bread\ntea" }
    expect:
      path: [sort, ready]
      output: "bread\ntea"

  - name: a failed attempt is tried again, and a long list waits for a person
    input: tea, bread
    context: { most: 1 }
    agents:
      sorter:
        - error: out of memory
        - output: "bread\ntea"
    steps:
      - expect: { waiting: [verdict] }
      - answer: { verdict: buy }
    expect:
      path: [sort, approve, ready]

  - name: the person says no
    from: approve
    context: { list: caviar }
    steps:
      - answer: { verdict: skip }
    expect:
      error: The list was not approved

  - name: nobody answers for a day
    from: approve
    context: { list: caviar }
    steps:
      - wait: 1d
    expect:
      status: failed
      path: [approve, dropped]
