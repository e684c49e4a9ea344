# yaml-language-server: $schema=../../../schemas/test.schema.json
tests:
  - name: each side hears the other, until the judge is sure
    input: Close the high street to cars.
    agents:
      proposer:
        - The air would be cleaner.
        - { sent: { input: { contains: "Against: Shops would suffer." } }, output: Most shoppers walk. }
      opposer: [Shops would suffer., Some cannot.]
      judge:
        - set: { ruling: unsure, reason: Trade is unanswered. }
        - set: { ruling: carried, reason: Permits would do for the few. }
    expect:
      context:
        transcript:
          - "For: The air would be cleaner."
          - "Against: Shops would suffer."
          - "For: Most shoppers walk."
          - "Against: Some cannot."
      output: The motion is carried. Permits would do for the few.

  - name: the rounds run out
    context: { rounds: 1 }
    agents:
      proposer: [It is.]
      opposer: [It is not.]
      judge: [{ set: { ruling: unsure, reason: Neither gave a reason. } }]
    expect:
      path: [propose, oppose, weigh, drawn]
