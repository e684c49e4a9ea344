# yaml-language-server: $schema=../../../schemas/test.schema.json
tests:
  - name: the team fits the job, and grows when there is a gap
    input: Move the sink to a new island.
    agents:
      foreman:
        - set: { team: [{ trade: plumber, task: Move the sink }, { trade: joiner, task: Build the island }] }
        - set: { gap: The island needs a socket }
        - sent: { input: { contains: needs a socket } }
          set: { team: [{ trade: electrician, task: Fit a socket }] }
        - 1,450 in all.
      plumber: [{ sent: Move the sink, output: "Pipes: 400" }]
      joiner: [{ sent: Build the island, output: "Island: 900" }]
      electrician: ["Socket: 150"]
    expect:
      path: [hire, quote, inspect, hire, quote, inspect, priced]
      context: { quotes: ["Pipes: 400", "Island: 900", "Socket: 150"] }
      output: 1,450 in all.

  - name: there is no fourth team
    from: { state: inspect, visits: { hire: 3 } }
    agents:
      foreman: [{ set: { gap: The thatch } }]
    expect:
      error: "Nobody quoted for this: The thatch"
