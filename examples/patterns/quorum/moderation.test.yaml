# yaml-language-server: $schema=../../../schemas/test.schema.json
x-votes:
  - &allow { data: { allow: true } }
  - &block { data: { allow: false } }
tests:
  - name: two votes are enough, and the third is not waited for
    agents: { host: [*allow], lawyer: [{ takes: 20s }], reader: [*allow] }
    steps:
      - expect: { status: completed }
    expect:
      output: shown

  - name: the third vote breaks a tie
    agents: { host: [*block], lawyer: [*allow], reader: [*block] }
    expect:
      path: [vote, hidden]

  - name: a tie and a timeout go to a person, who allows it
    agents: { host: [*block], lawyer: [*allow], reader: [{ takes: 1h }] }
    steps:
      - wait: 30s
      - answer: { allow: true }
    expect:
      path: [vote, refer, shown]

  - name: the person does not allow it
    from: refer
    steps:
      - answer: { allow: false }
    expect:
      output: hidden
