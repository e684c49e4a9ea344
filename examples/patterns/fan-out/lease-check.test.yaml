# yaml-language-server: $schema=../../../schemas/test.schema.json
x-lease: &lease "Rent rises 9% a year.\n\nThe tenant repairs the roof."
tests:
  - name: the notes are gathered in the lease's order, whichever comes first
    input: *lease
    agents:
      clause-reader:
        - { when: { contains: roof }, output: A new roof. }
        - { when: { contains: Rent }, output: Double rent in eight years., takes: 20s }
      adviser: [{ sent: "Double rent in eight years.\n\nA new roof.", output: Cap the rent. }]
    expect:
      path: [read, gather, done]
      output: Cap the rent.

  - name: a paragraph that times out is named, and the rest still count
    input: *lease
    agents:
      clause-reader: [Double rent in eight years., { takes: 1h }]
      adviser: [Cap the rent.]
    expect:
      output: "Cap the rent.\n\nParagraphs that were not read: [2]"

  - name: nothing can be read
    input: *lease
    agents:
      clause-reader: [{ error: overloaded, repeat: true }]
    expect:
      error: No paragraph could be read
