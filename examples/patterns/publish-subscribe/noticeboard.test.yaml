# yaml-language-server: $schema=../../../schemas/test.schema.json
tests:
  - name: a post reaches its topic's followers, and one that comes meanwhile waits its turn
    agents:
      bus-planner: [{ sent: The bridge is shut., output: Divert the 12., takes: 1m }]
      press-office:
        - { sent: The bridge is shut., output: Use the ring road. }
        - { sent: Gales tonight., output: Stay indoors. }
    steps:
      - answer: { inbox: [{ topic: roads, text: The bridge is shut. }] }
      - answer: { inbox: [{ topic: weather, text: Gales tonight. }] }
      - expect: { state: deliver, emitted: [] }
    expect:
      waiting: [inbox]
      emitted:
        - { type: delivered, data: { topic: roads, replies: "Divert the 12.\n\nUse the ring road." } }
        - { type: delivered, data: { topic: weather, replies: Stay indoors. } }

  - name: a topic may have no followers, but a post must have a topic
    steps:
      - answer: { inbox: [{ topic: bins, text: Collected on Friday. }] }
      - answer: { inbox: [{ text: Hello. }] }
        refused: { contains: topic }
    expect:
      status: waiting
      path: [listen, deliver, listen]

  - name: the board closes after a quiet week
    steps:
      - wait: 6d23h
      - expect: { state: listen }
      - wait: 1h
    expect:
      output: Nothing was posted for a week
